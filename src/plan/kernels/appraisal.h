/* What clocks for kernels are worth to a step, beside coarser plans and faster hardware. */
#pragma once

#include "plan/kernels/regions.h"

/* The passes of a sequence, in order. One that marks none is a single pass. */
struct pass_marks {
    int count;
    int *ends;
    struct op *ops; /* without microbatches */
};

enum grain { ONE_CLOCK, BY_PASS, BY_REGION, FREE_SWITCHING, GRAINS };

enum { SWITCH_TIMES = 12 };

struct appraisal {
    struct sequence sequence;
    struct pass_marks passes;
    double slowdown;
    struct cost baseline;
    struct region_plan plans[GRAINS]; /* each on no more energy than the one before */

    int charted; /* how many of these are set */
    double switch_s[SWITCH_TIMES], energy_j[SWITCH_TIMES];
};

bool appraise(const struct sequence *sequence, struct pass_marks passes, double slowdown,
              struct arena *arena, struct appraisal *appraisal, struct error *error);

/* Adds the energy by region at switch times from 10 microseconds to 50 ms. */
bool appraise_switch_times(struct appraisal *appraisal, struct error *error);
