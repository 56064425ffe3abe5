/*
 * Follows the energy that a job's GPUs use together, by their counters, and measures its swings.
 * A swing is the mean power over one window, less the mean over the window before it.
 */
#pragma once

#include "policy/budget/allowance.h"
#include "policy/gpu_settings.h"

#define STALE_COUNT_S 0.5 /* counts that are older say nothing of the present */
#define SWING_STEP_S 0.05 /* between the starts of the windows that are looked at */

struct gpu_reading {
    double power_w;        /* of a moment; NAN if it is missing */
    double used_j, used_s; /* its energy, and the time up to which that is counted */
    long gaps;             /* in that */
    bool capped;           /* it is at its power limit */
};

struct gpu_readings {
    double now_s;
    int count;
    struct gpu_reading gpus[LIMITED_GPUS_MAX];
};

/* Start with `{.window_s = ...}`. */
struct swing_meter {
    double window_s;
    double power_w; /* the latest total; NAN if a reading is missing or stale */
    double idle_w;  /* the least total so far; 0 until there is one */
    double known_s; /* until when all the energy is counted */

    double rise_w, fall_w; /* the greatest swings */
    double read_s, unread_s;

    struct power_history history; /* in which time that could not be read is idle */
    double known_j, unread_until_s;
    struct counted {
        struct energy_point latest;
        double mean_w; /* since the count before that */
        long gaps;
    } gpus[LIMITED_GPUS_MAX];
};

/* Call several times for each step of the counters. */
void swing_meter_add(struct swing_meter *meter, const struct gpu_readings *readings);

/* The window may grow at any time, since the first reading stands for all time before it. */
void swing_meter_set_window(struct swing_meter *meter, double window_s);

/* Counts the fall to idle power, which follows the job's end. */
void swing_meter_finish(struct swing_meter *meter);

/* The energy between two times, as far as it is known. */
double swing_meter_used_j(const struct swing_meter *meter, double from_s, double until_s);

/* The mean power over the latest `span_s` that is known. */
static inline double swing_meter_mean_w(const struct swing_meter *meter, double span_s)
{
    return power_history_mean_w(&meter->history, span_s);
}

/*
 * The energy that may be used from `known_s` on, in the window that began at `from_s`, for that
 * window's swing to be `swing_w`.
 */
double swing_meter_left_j(const struct swing_meter *meter, double from_s, double swing_w);
