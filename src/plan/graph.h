/* One training step: which rank runs which operations, and what each waits for. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum { STAGES_MAX = 1024, OPS_MAX = 1 << 20 };

enum pass {
    FORWARD,
    BACKWARD,
    BACKWARD_INPUT,
    BACKWARD_WEIGHT,
    OPTIMIZER,
    WHOLE_STEP, /* of a job whose passes cannot be seen */
    PASS_COUNT
};

#define PASS_LETTERS "FBIWOS" /* the first four as in PyTorch's schedules */

extern const char *const pass_names[PASS_COUNT + 1]; /* NULL ends them */

struct op {
    int stage;
    enum pass pass;
    int microbatch;
};

static inline bool op_equal(struct op a, struct op b)
{
    return a.stage == b.stage && a.pass == b.pass && a.microbatch == b.microbatch;
}

/* Operations are numbered rank by rank, each rank's in the order that it runs them. */
struct graph {
    int ranks, stages, microbatches;
    int count;
    struct op *ops;
    int *first; /* rank r runs operations first[r] to first[r + 1] - 1 */
    int *rank;  /* of each operation */
    int *input; /* the operation whose result each one needs, or -1 */
    int *order; /* all operations, each after those that it waits for */
    int *lookup;
};

bool graph_check_size(int stages, int microbatches, struct error *error);

/* Builds a graph from copies of `ops` and `first`. Refuses one that could not run to its end. */
bool graph_build(const struct op *ops, const int *first, int ranks, struct arena *arena,
                 struct graph *graph, struct error *error);

/* Refuses a graph in which a stage lacks a pass for one of the microbatches. */
bool graph_check_complete(const struct graph *graph, struct error *error);

/* A plain training loop, or one rank of a data-parallel job, is a pipeline of one stage. */
static inline bool graph_is_loop(const struct graph *graph)
{
    return graph->stages == 1;
}

/* A loop's last operation before its optimizer. */
static inline int graph_last_pass(const struct graph *graph)
{
    return graph->count - 1 - (graph->count > 1 && graph->ops[graph->count - 1].pass == OPTIMIZER);
}

/* The most operations that one rank runs. */
int graph_longest_rank(const struct graph *graph);

/* An operation's number, or -1. */
int graph_find(const struct graph *graph, struct op op);

/* The operation that the same rank runs just before, or -1. */
static inline int graph_previous(const struct graph *graph, int op)
{
    return op > graph->first[graph->rank[op]] ? op - 1 : -1;
}

static inline bool graph_is_last(const struct graph *graph, int op)
{
    return op + 1 == graph->first[graph->rank[op] + 1];
}

/* Whether an operation's input has to travel from another rank. */
static inline bool graph_receives(const struct graph *graph, int op)
{
    return graph->input[op] >= 0 && graph->rank[graph->input[op]] != graph->rank[op];
}

/*
 * Starts each operation as early as it can. Fills `finish_s`, and returns when the last one ends.
 * `transfer_s` is the delay of each result that travels between ranks.
 */
double graph_run(const struct graph *graph, const double *op_s, double transfer_s,
                 double *finish_s);

/* The reverse: each operation finishes as late as lets the last one end at `end_s`. */
void graph_run_late(const struct graph *graph, const double *op_s, double transfer_s, double end_s,
                    double *finish_s);

/* When an operation can start, given the finishes of those before it. */
static inline double graph_ready_s(const struct graph *graph, int op, double transfer_s,
                                   const double *finish_s)
{
    double free_s = graph_previous(graph, op) < 0 ? 0 : finish_s[op - 1];

    return graph_receives(graph, op) ? greater(free_s, finish_s[graph->input[op]] + transfer_s)
                                     : free_s;
}
