/* Bounds how fast a job's power rises, with a power limit for each of its GPUs. */
#pragma once

#include "policy/ramp/swing_meter.h"

#define RAMP_AIM 0.95 /* of the swing that is allowed */

enum { PEAK_READINGS = 10, PAST_DECISIONS = 1024 };

/* A zeroed one has set no limit. */
struct ramp_governor {
    struct ramp_limits limits;
    double working_w; /* what the GPUs would draw if all worked now, as far as they have shown */
    bool holds;       /* a limit has just held a GPU back */

    double holds_until_s;
    double most_working_w;
    double readings_w[PEAK_READINGS][LIMITED_GPUS_MAX];
    long decisions;
    struct ramp_decision {
        double at_s;
        double limit_w;   /* the sum */
        double reached_w; /* that, if it held the job back, or else the sum of the GPUs' peaks */
        double slack_w;   /* by which the mean power was below the sum of the GPUs' peaks */
    } past[PAST_DECISIONS];
};

/* Call ten times a second, once `meter` has the readings. No swing may be above `swing_w`. */
void ramp_governor_decide(struct ramp_governor *governor, const struct swing_meter *meter,
                          const struct gpu_readings *readings, struct setting_range range,
                          double swing_w);

/* The least swing that limits can hold, since the lowest lies above idle power. */
static inline double ramp_least_swing_w(const struct swing_meter *meter, int gpus,
                                        struct setting_range range)
{
    return (gpus * range.least_limit_w - meter->idle_w) / RAMP_AIM;
}
