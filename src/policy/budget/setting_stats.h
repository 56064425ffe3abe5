/*
 * What has been learned of a lever's settings, kept up to date as the job drifts. Each keeps its
 * latest readings, so its risk under a new budget is known without trying it. When power shifts at
 * one setting the others are scaled, and if that proves wrong all start afresh.
 */
#pragma once

#include "base/stats.h"
#include "policy/budget/turn.h"

/* An arm, as in a bandit problem, is what has been learned of one setting. It starts zeroed. */

enum { ARM_LEVELS = 2048 };

/* Shares of readings above a budget. */
struct risk {
    double seen;
    double lower_bound; /* a lower confidence bound on that */
    double cautious;    /* which few readings that all fit cannot bring down to zero */
};

/* The readings above some power. */
struct tail {
    double from_w;
    double share;    /* of all readings */
    double excess_w; /* their mean */
};

struct arm {
    float levels_w[ARM_LEVELS]; /* a ring of the latest means over the window */
    long levels;
    struct tail tail;
    struct tally mean_w; /* of each turn */
    bool inherited;      /* both come from before a shift in the job's power, and are scaled */

    double tokens, seconds, turns; /* sums in which old turns fade */
    long latest_turn;
    bool throttled; /* in that one */

    double judged_w; /* the budget for which `risk` holds, or 0 */
    struct risk risk;
};

struct risk arm_risk(struct arm *arm, double budget_w);

static inline bool arm_is_tried(const struct arm *arm)
{
    return arm->levels > 0;
}

static inline double arm_rate(const struct arm *arm)
{
    return arm->tokens / arm->seconds;
}

/* One side of a cumulative-sum test for a shift in power. */
struct shift_test {
    double evidence;
    struct tally ratio; /* of power to what was expected, since the evidence began */
};

/* Start with `{.count = ...}`. */
struct setting_stats {
    int count;
    struct arm arms[SETTINGS_MAX];
    long turns;
    double usual_rate; /* of the latest few hundred turns, at whatever settings */
    double rate_noise; /* the mean square of a turn's relative error */
    struct shift_test rise, fall;
};

void setting_stats_learn(struct setting_stats *stats, int setting, const struct turn *turn,
                         double window_s);

/* An optimistic estimate of a setting. */
struct setting_estimate {
    double rate; /* NAN for one that may not be chosen */
    double risk;
    double power_w;
    double cautious_risk; /* which is not optimistic */
};

/* Needs one turn at least. */
void setting_stats_estimate(struct setting_stats *stats, double budget_w,
                            struct setting_estimate *estimates);

/* A blend is the fastest way to share time among settings, at a given mean risk. */

struct blend {
    int safe, risky;    /* which are the same if one setting takes all the time */
    double risky_share; /* of the time */
    double price;       /* the rate that a whole unit of risk buys there */
};

/* If every setting is riskier than `risk`, it is the least risky one. */
struct blend blend_find(const struct setting_estimate *estimates, int count, double risk);
