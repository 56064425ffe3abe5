#include "plan/graph.h"

#include "base/text.h"

const char *const pass_names[PASS_COUNT + 1] = {
    [FORWARD] = "forward",
    [BACKWARD] = "backward",
    [BACKWARD_INPUT] = "backward_input",
    [BACKWARD_WEIGHT] = "backward_weight",
    [OPTIMIZER] = "optimizer",
    [WHOLE_STEP] = "step",
};

bool graph_check_size(int stages, int microbatches, struct error *error)
{
    if (stages > STAGES_MAX || 2L * stages * microbatches > OPS_MAX)
        return refuse(error,
                      "%d stages by %d microbatches is too large (the limits are %d stages and %d "
                      "operations)",
                      stages, microbatches, STAGES_MAX, OPS_MAX);
    return true;
}

int graph_longest_rank(const struct graph *graph)
{
    int longest = 0;

    for (int rank = 0; rank < graph->ranks; rank++)
        longest = max_int(longest, graph->first[rank + 1] - graph->first[rank]);
    return longest;
}

/* Holds an operation's number plus one, so that zero means none. */
static int *lookup_slot(const struct graph *graph, struct op op)
{
    return &graph->lookup[(op.stage * graph->microbatches + op.microbatch) * PASS_COUNT + op.pass];
}

int graph_find(const struct graph *graph, struct op op)
{
    if (op.stage < 0 || op.stage >= graph->stages || op.microbatch < 0 ||
        op.microbatch >= graph->microbatches)
        return -1;
    return *lookup_slot(graph, op) - 1;
}

static bool needs_input(struct op op)
{
    return op.pass == FORWARD ? op.stage > 0 : op.pass < OPTIMIZER;
}

static int find_input(const struct graph *graph, struct op op)
{
    if (op.pass == FORWARD)
        return graph_find(graph, (struct op){op.stage - 1, FORWARD, op.microbatch});
    if (op.pass == BACKWARD_WEIGHT)
        return graph_find(graph, (struct op){op.stage, BACKWARD_INPUT, op.microbatch});
    if (op.stage == graph->stages - 1)
        return graph_find(graph, (struct op){op.stage, FORWARD, op.microbatch});
    return max_int(graph_find(graph, (struct op){op.stage + 1, BACKWARD, op.microbatch}),
                   graph_find(graph, (struct op){op.stage + 1, BACKWARD_INPUT, op.microbatch}));
}

static bool refuse_op(struct op op, const char *fault, struct error *error)
{
    return refuse(error, "the %s of microbatch %d on stage %d %s", pass_names[op.pass],
                  op.microbatch, op.stage, fault);
}

static bool link_inputs(struct graph *graph, struct error *error)
{
    for (int rank = 0; rank < graph->ranks; rank++)
        for (int i = graph->first[rank]; i < graph->first[rank + 1]; i++) {
            if (graph_find(graph, graph->ops[i]) >= 0)
                return refuse_op(graph->ops[i], "runs twice", error);
            *lookup_slot(graph, graph->ops[i]) = i + 1;
            graph->rank[i] = rank;
        }
    for (int i = 0; i < graph->count; i++) {
        struct op op = graph->ops[i];
        graph->input[i] = needs_input(op) ? find_input(graph, op) : -1;
        if (graph->input[i] < 0 && needs_input(op))
            return refuse_op(op, "needs an input that nothing produces", error);
    }
    return true;
}

/* The operation at which the rank that produces the input of `op` has stopped. */
static int blocker_of(const struct graph *graph, const int *next, int op)
{
    return next[graph->rank[graph->input[op]]];
}

/* Names the cycle of operations that wait for each other. `stuck` may only be waiting for that. */
static bool refuse_deadlock(const struct graph *graph, const int *next, int stuck,
                            struct error *error)
{
    char fault[MESSAGE_SIZE] = "would wait for ever";
    int first;

    for (int i = 0; i < graph->ranks; i++)
        stuck = blocker_of(graph, next, stuck);
    first = stuck;
    for (int op = blocker_of(graph, next, stuck); op != stuck; op = blocker_of(graph, next, op))
        first = min_int(first, op);

    int op = first;
    do {
        struct op waiting = graph->ops[op], needed = graph->ops[graph->input[op]];
        TEXT_APPEND(fault, "%s rank %d stops at %d%c%d waiting for %d%c%d", op == first ? ":" : ";",
                    graph->rank[op], waiting.stage, PASS_LETTERS[waiting.pass], waiting.microbatch,
                    needed.stage, PASS_LETTERS[needed.pass], needed.microbatch);
        op = blocker_of(graph, next, op);
    } while (op != first);
    return refuse_op(graph->ops[first], fault, error);
}

/* Lets the ranks take turns, each running until it needs a result that is not there yet. */
static bool sort_topologically(struct graph *graph, int *next, struct error *error)
{
    for (int sorted = 0; sorted < graph->count;) {
        int before = sorted, stuck = 0;

        for (int rank = graph->ranks - 1; rank >= 0; rank--)
            for (; next[rank] < graph->first[rank + 1]; next[rank]++) {
                int input = graph->input[next[rank]];
                if (input >= 0 && input >= next[graph->rank[input]]) {
                    stuck = next[rank];
                    break;
                }
                graph->order[sorted++] = next[rank];
            }
        if (sorted == before)
            return refuse_deadlock(graph, next, stuck, error);
    }
    return true;
}

bool graph_build(const struct op *ops, const int *first, int ranks, struct arena *arena,
                 struct graph *graph, struct error *error)
{
    SCRATCH(scratch);

    *graph = (struct graph){.ranks = ranks, .count = first[ranks]};
    for (int i = 0; i < graph->count; i++) {
        graph->stages = max_int(graph->stages, ops[i].stage + 1);
        graph->microbatches = max_int(graph->microbatches, ops[i].microbatch + 1);
    }
    if (!graph_check_size(graph->stages, graph->microbatches, error))
        return false;

    int *next = CLONE(&scratch, first, ranks);
    graph->ops = CLONE(arena, ops, graph->count);
    graph->first = CLONE(arena, first, ranks + 1);
    graph->rank = NEW(arena, int, graph->count);
    graph->input = NEW(arena, int, graph->count);
    graph->order = NEW(arena, int, graph->count);
    graph->lookup = NEW(arena, int, graph->stages * graph->microbatches * PASS_COUNT);
    if (scratch.failed || arena->failed)
        return fail_memory(error);
    return link_inputs(graph, error) && sort_topologically(graph, next, error);
}

static bool has_pass(const struct graph *graph, struct op op, enum pass pass)
{
    op.pass = pass;
    return graph_find(graph, op) >= 0;
}

/* A pass that is there has its inputs, so only the last of each chain needs looking for. */
bool graph_check_complete(const struct graph *graph, struct error *error)
{
    for (int stage = 0; stage < graph->stages; stage++)
        for (int microbatch = 0; microbatch < graph->microbatches; microbatch++) {
            struct op op = {stage, BACKWARD, microbatch};
            bool split = has_pass(graph, op, BACKWARD_INPUT);

            if (split && has_pass(graph, op, BACKWARD))
                return refuse_op(op, "runs both whole and split", error);
            op.pass = split ? BACKWARD_WEIGHT : BACKWARD;
            if (graph_find(graph, op) < 0 && !has_pass(graph, op, WHOLE_STEP))
                return refuse_op(op, "is missing", error);
        }
    return true;
}

double graph_run(const struct graph *graph, const double *op_s, double transfer_s, double *finish_s)
{
    double end_s = 0;

    for (int i = 0; i < graph->count; i++) {
        int op = graph->order[i];
        finish_s[op] = graph_ready_s(graph, op, transfer_s, finish_s) + op_s[op];
        end_s = greater(end_s, finish_s[op]);
    }
    return end_s;
}

void graph_run_late(const struct graph *graph, const double *op_s, double transfer_s, double end_s,
                    double *finish_s)
{
    for (int op = 0; op < graph->count; op++)
        finish_s[op] = end_s;
    for (int i = graph->count - 1; i >= 0; i--) {
        int op = graph->order[i], input = graph->input[op];
        double start_s = finish_s[op] - op_s[op];

        if (graph_previous(graph, op) >= 0)
            finish_s[op - 1] = lesser(finish_s[op - 1], start_s);
        if (graph_receives(graph, op))
            finish_s[input] = lesser(finish_s[input], start_s - transfer_s);
    }
}
