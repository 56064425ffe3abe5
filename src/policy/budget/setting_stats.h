/* What has been learned of all a lever's settings, kept true as the job drifts. */
#pragma once

#include "policy/budget/arm.h"

/* One side of a cumulative-sum test for a shift in power. */
struct suspicion {
    double evidence;
    struct tally ratio; /* of power to what was expected, since the evidence began */
};

/* Start with `{.count = ...}`. */
struct setting_stats {
    int count;
    struct arm arms[SETTINGS_MAX];
    long turns;
    double rate_noise; /* the mean square of a turn's relative error */
    struct suspicion rise, fall;
};

void setting_stats_learn(struct setting_stats *setting_stats, int setting, const struct turn *turn,
                         double window_s);

/* What a setting may be worth, with the benefit of every doubt. */
struct prospect {
    double rate; /* NAN for one that is too far from any that has been tried */
    double risk;
    double power_w;
};

/* Needs one turn at least. */
void setting_stats_foresee(struct setting_stats *setting_stats, double budget_w,
                           struct prospect *prospects);
