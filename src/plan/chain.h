/* The cheapest clocks for one rank's chain of operations, when a change of clock takes time. */
#pragma once

#include "plan/timeline.h"

enum { OPTIONS_MAX = 20 };

/* One operation of the chain. */
struct chain_link {
    const struct curve *curve;
    double ready_s, due_s;
    double price_w; /* roughly what a second sooner is worth, to break near ties */
    int option_count, options_mhz[OPTIONS_MAX];

    int core_mhz; /* the result */
    double op_s;
};

struct chain {
    const struct pipeline *pipeline;
    double rise_s, fall_s; /* the assumed time of a change to a higher or a lower clock */
    double penalty_j;      /* the least that a change must save */
    double end_s;          /* when the last operation of any rank is due */
    double end_price_w;    /* of each second until the last operation ends */

    struct chain_link *links;
    int rank, count;

    int bins;
    struct state *states[2];
    struct entry *entries;
    struct back_link *history;
};

/* Makes room for `longest` operations, with `bins` states for each of an operation's options. */
bool chain_create(int longest, int bins, struct arena *arena, struct chain *chain,
                  struct error *error);

/*
 * Looks for clocks that keep to the operations' windows and cost less than `bound_j`, in energy
 * above idle power plus penalties. Returns that cost and sets the results, or returns `bound_j`.
 */
double chain_solve(struct chain *chain, double bound_j);
