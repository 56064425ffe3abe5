/* What has been learned of one setting. A zeroed arm has not been tried. */
#pragma once

#include "base/stats.h"
#include "policy/budget/turn.h"

enum { ARM_LEVELS = 2048 };

/* Shares of readings above a budget. */
struct risk {
    double seen;
    double hoped; /* the least that bad luck could well have turned into that */
};

struct arm {
    float levels_w[ARM_LEVELS]; /* a ring of the latest */
    long levels;
    struct tally mean_w; /* of each turn */
    bool inherited;      /* both come from before a shift in the job's power, and are scaled */

    double tokens, seconds, turns; /* sums in which old turns fade */
    long latest_turn;
    bool throttled; /* in that one */

    double judged_w; /* the budget for which `risk` holds, or 0 */
    struct risk risk;
};

/* `number` counts the turns at all settings. */
void arm_learn(struct arm *arm, const struct turn *turn, double window_s, long number);

void arm_forget_power(struct arm *arm);
void arm_scale_power(struct arm *arm, double factor);

struct risk arm_risk(struct arm *arm, double budget_w);

static inline bool arm_is_tried(const struct arm *arm)
{
    return arm->levels > 0;
}

static inline double arm_rate(const struct arm *arm)
{
    return arm->tokens / arm->seconds;
}
