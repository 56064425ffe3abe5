/* One plan at two scales: the pipeline planner chooses from each pass's curve of kernel plans. */
#pragma once

#include "plan/kernels/regions.h"
#include "plan/planner.h"

/* How to run one operation. */
struct op_recipe {
    int first, count;    /* its launches in the sequence */
    const int *settings; /* of those */
    struct cost cost;
};

struct stack {
    const struct graph *graph;
    struct cost baseline;
    struct cost by_pass;   /* with one core clock for each operation */
    struct cost by_region; /* with regions within each */

    bool uses_regions;         /* true if they beat the coarser plan */
    struct op_recipe *recipes; /* of each operation, in whichever plan is better */
};

static inline struct cost stack_cost(const struct stack *stack)
{
    return stack->uses_regions ? stack->by_region : stack->by_pass;
}

/* The passes must be each of the graph's, once. */
bool stack_plan(const struct sequence *sequence, struct pass_marks passes,
                const struct graph *graph, double slowdown, struct arena *arena,
                struct stack *stack, struct error *error);
