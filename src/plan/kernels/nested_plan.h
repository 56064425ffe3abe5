/* One plan at two scales: the pipeline planner chooses from each pass's curve of kernel plans. */
#pragma once

#include "plan/kernels/regions.h"
#include "plan/planner.h"

/* How to run one operation. */
struct op_plan {
    int first, count;    /* its launches in the sequence */
    const int *settings; /* of those */
    struct cost cost;
};

struct nested_plan {
    const struct graph *graph;
    struct cost baseline;
    struct cost by_pass;   /* with one core clock for each operation */
    struct cost by_region; /* with regions within each */

    bool uses_regions;        /* true if they beat the coarser plan */
    struct op_plan *op_plans; /* of each operation, in whichever plan is better */
};

static inline struct cost nested_plan_cost(const struct nested_plan *nested_plan)
{
    return nested_plan->uses_regions ? nested_plan->by_region : nested_plan->by_pass;
}

/* The passes must be each of the graph's, once. */
bool plan_nested(const struct sequence *sequence, struct pass_marks passes,
                 const struct graph *graph, double slowdown, struct arena *arena,
                 struct nested_plan *nested_plan, struct error *error);
