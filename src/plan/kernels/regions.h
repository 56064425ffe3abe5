/* Chooses clocks for regions of kernels: least energy within a deadline, changes included. */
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
bool sketch_regions(const struct sequence *sequence, double deadline_s, struct arena *arena,
                    struct region_plan *plan, struct error *error);

/* A plan with one setting for each block. Its bound holds only for such plans. */
bool plan_blocks(const struct sequence *sequence, const int *ends, int blocks, double deadline_s,
                 struct arena *arena, struct region_plan *plan, struct error *error);
