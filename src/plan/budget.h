/* Chooses a clock for each operation of a pipeline: least time within a power budget. */
#pragma once

#include "plan/planner.h"
#include "plan/power.h"

struct budget {
    double power_w;     /* for all ranks together, as `plan_power` gives it */
    double window_s;    /* 0 for the step's mean */
    struct luck jitter; /* as in a goal */
};

/*
 * Among equally fast plans, takes the one of least energy. The plan's bound is that of its own
 * time. Refuses a budget that no clocks can meet, giving the lowest power that they reach.
 */
bool plan_budget(const struct pipeline *pipeline, struct budget budget, struct arena *arena,
                 struct plan *plan, struct error *error);
