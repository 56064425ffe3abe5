/* Holds any job to a budget with a power limit and a clock, which are the same for all its GPUs. */
#pragma once

#include "policy/budget/allowance.h"
#include "policy/gpu_settings.h"

struct governor {
    int gpus;
    struct setting_range range;
    int unlimited_w;                  /* what a GPU that takes no limit may draw; or 0 */
    struct gpu_settings gpu_settings; /* what the GPUs should be set to now */
    struct gpu_settings safe;         /* at which no work breaks the budget */
    bool exhausted;                   /* over budget, with nothing left to lower */

    double budget_w; /* that the GPU settings are set for */
    double since_s;  /* the latest change */
    bool raised;     /* by that */

    double quiet_s;    /* for which a raise has been considered */
    double peak_w;     /* in that time */
    bool throttled;    /* the GPU settings have held the job back in it */
    double peak_ratio; /* to the limit, of the latest peak while no rank was saving */
    double raise_wait_s;
    double excess_j; /* the most that any latest stretch has used above the even shares */

    /* The caller sets these. */
    bool has_plan; /* ranks choose clocks of their own */
    bool saving;   /* a rank has lowered its own clock in that time */
    double step_s; /* the job's mean */
};

/* Starts at the safe settings. Open it again whenever any of these changes. */
void governor_open(struct governor *governor, int gpus, struct setting_range range, int unlimited_w,
                   struct terms terms);

/* Goes back to the safe settings, as it must when power cannot be seen. */
void governor_fall_back(struct governor *governor);

/*
 * Call once `allowance` has judged a reading, with the level that it gave; or with a level of NAN
 * and `seconds` of 0 if a reading is missing. `capped` says that a GPU was at its power limit.
 */
void governor_observe(struct governor *governor, const struct allowance *allowance, double seconds,
                      double level_w, bool capped);
