/* Chooses clocks for regions of kernels: least energy within a deadline, clock changes included. */
#pragma once

#include "plan/kernels/sequence.h"

struct region_plan {
    int *settings; /* of each launch */
    struct cost cost;
    double lower_bound_j;
};

/* The deadline must be one that TOP_SETTING meets. The plan is no worse than any `hint`. */
bool plan_regions(const struct sequence *sequence, double deadline_s, const int *hint,
                  struct arena *arena, struct region_plan *plan, struct error *error);

/* A quick plan, from the relaxation alone. */
bool plan_regions_quickly(const struct sequence *sequence, double deadline_s, struct arena *arena,
                          struct region_plan *plan, struct error *error);

/* The passes of a sequence, in order. One that marks none is a single pass. */
struct pass_marks {
    int count;
    int *ends;
    struct op *ops; /* without microbatches */
};

enum granularity { ONE_CLOCK, BY_PASS, BY_REGION, FREE_SWITCHING, GRANULARITIES };

enum { SWITCH_TIMES = 12 };

struct kernel_plans {
    struct sequence sequence;
    struct pass_marks passes;
    double slowdown;
    struct cost baseline;
    struct region_plan plans[GRANULARITIES]; /* each uses no more energy than the one before */

    int charted; /* how many of the next two arrays' items are set */
    double switch_s[SWITCH_TIMES], energy_j[SWITCH_TIMES];
};

bool plan_granularities(const struct sequence *sequence, struct pass_marks passes, double slowdown,
                        struct arena *arena, struct kernel_plans *kernel_plans,
                        struct error *error);

/* Adds the energy by region at switch times from 10 microseconds to 50 ms. */
bool plan_switch_times(struct kernel_plans *kernel_plans, struct error *error);
