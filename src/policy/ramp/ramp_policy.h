/* Holds a live job to a ramp, which bounds how fast its power rises and, with a filler, falls. */
#pragma once

#include "policy/budget/live_job.h"
#include "policy/ramp/filler_control.h"
#include "policy/ramp/ramp_governor.h"

#define RAMP_PERIOD_S 0.025 /* between readings, which is how well a counter's step is timed */
#define LEAST_RAMP_WINDOW_S 1
#define MOST_RAMP_WINDOW_S 60

struct ramp_terms {
    double rate_w_per_s; /* for the whole job; 0 for no ramp */
    double window_s;
    bool fills;
    bool may_lengthen; /* the window, until the GPUs' lowest limits can hold the rate */
};

/* Any figure may be NAN. */
struct ramp_result {
    struct ramp_terms terms;
    double node_share;                    /* of the ramp, which these GPUs were given */
    double rise_w, fall_w;                /* the greatest swings */
    double least_w_per_s;                 /* that limits can hold, for the whole job */
    double throttled_share, unread_share; /* of the time */
    double filler_j;
};

/* Start with `{.terms = ..., .meter.window_s = ...}`. */
struct ramp_policy {
    struct ramp_terms terms;
    struct swing_meter meter;
    struct ramp_governor governor;
    struct filler_control filler; /* in use if it has a table */

    double node_share, least_w_per_s;
    double fitted_share; /* for which the window was chosen */
    double decided_s, throttled_s;
    double unbroken_s; /* for which the job has been held back */
    bool said_least;   /* which is said once, since it moves with idle power */
};

/* Call every RAMP_PERIOD_S. Returns whether it has chosen the governor's limits anew. */
bool ramp_policy_tick(struct ramp_policy *policy, struct live_job *job,
                      const struct gpu_readings *readings, double node_share);

/* Fails if the GPUs' lowest limits are too far above idle power to hold the ramp. */
bool ramp_policy_check(const struct ramp_policy *policy, struct error *error);

/* The results so far. */
struct ramp_result ramp_policy_result(const struct ramp_policy *policy);
