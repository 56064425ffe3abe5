/* Chooses a clock for each operation of a pipeline: least time within a power budget. */
#pragma once

#include "plan/planner.h"

/* The peak power of all ranks over `window_s` in a repeating step, or with 0 the step's mean. */
bool plan_power(const struct pipeline *pipeline, const int *core_mhz, double window_s,
                double *power_w, struct error *error);

struct budget {
    double power_w;       /* for all ranks together, as `plan_power` gives it */
    double window_s;      /* 0 for the step's mean */
    struct jitter jitter; /* as in `struct goal` */
};

/*
 * Among equally fast plans, takes the one of least energy. The plan's lower bound is for its own
 * step time. Refuses a budget that no clocks can meet, giving the lowest power that they reach.
 */
bool plan_budget(const struct pipeline *pipeline, struct budget budget, struct arena *arena,
                 struct plan *plan, struct error *error);
