/*
 * The circulation of greatest total length in a network whose arcs grow shorter as their flow
 * grows. Its dual gives each node a time, such that no arc is longer than the time that it spans.
 */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"

#define FLOW_UNBOUNDED (INT64_MAX / 4)

/*
 * An arc's length from the flow `from` up to the next piece's. Lengths never rise with flow. Each
 * end of an arc's pieces has a sentinel, and the first real piece starts from zero.
 */
struct piece {
    int64_t from;
    int64_t length;
};

#define PIECE_BEFORE_FIRST ((struct piece){-FLOW_UNBOUNDED, FLOW_UNBOUNDED})
#define PIECE_AFTER_LAST ((struct piece){FLOW_UNBOUNDED, -FLOW_UNBOUNDED})

struct arc {
    int tail, head;
    int64_t flow;
    const struct piece *piece; /* the one that holds the flow */
};

struct flow_network {
    int nodes, arc_count;
    struct arc *arcs;
    int64_t *time; /* of each node, after a solve; node 0 is at zero */

    struct tree_link *tree;
    struct edge *descents; /* from each node's parent */

    struct edge *edges;
    struct breakpoint *breakpoints;
    struct candidate *candidates[2];
    int *paths[2];
    unsigned stamp;
};

bool flow_create(int nodes, int most_arcs, struct arena *arena, struct flow_network *network,
                 struct error *error);

bool flow_copy(const struct flow_network *network, struct arena *arena, struct flow_network *copy,
               struct error *error);

/* Adds an arc without flow. `pieces` points at the first real piece. Returns the arc's number. */
int flow_add(struct flow_network *network, int tail, int head, const struct piece *pieces);

/* Starts from a tree that reaches every node from node 0: call this with each node's last arc. */
void flow_enter_by(struct flow_network *network, int arc);

/* Gives an arc other pieces, and keeps its flow. One may be split, so there must be a spare. */
void flow_set_pieces(struct flow_network *network, int number, struct piece *pieces);

/*
 * Finds the optimum. No cycle may stay of positive length under unbounded flow. After lengths
 * change, solving again starts from the last optimum, and is much quicker.
 */
void flow_solve(struct flow_network *network);
