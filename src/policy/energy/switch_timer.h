/*
 * Measures the switch time, from asking for a clock until the GPU runs at it. That is the driver's
 * call, which ranks time, and then a settling time, which shows only in the job's own passes.
 */
#pragma once

#include "policy/energy/step.h"

#define ASSUMED_CALL_S 0.01 /* until one has been timed */

/* A step that began so soon after its order came into force that an older clock may be in it. */
struct early_step {
    struct early_step *next;
    struct step step;
    double age_s; /* of its order, when it began */
    bool regular; /* it was not interrupted */

    /* The settled steps under its order, and under the one before; NULL if that is unknown. */
    struct step_stats *after;
    const struct step_stats *before;
};

/* Start zeroed. */
struct switch_timer {
    struct tally calls_s;
    struct window recent_calls_s;

    /* These describe the latest step that ran under one order. */
    long index;
    int order, earlier_order;
    bool start_seen;      /* the step in which its order came into force was seen */
    double age_s, time_s; /* that order's age when the step began, and the step's time */

    struct early_step *early;
    struct arena arena;
};

/* Takes every step in turn. */
void switch_timer_add(struct switch_timer *timer, const struct step *step);

/* The usual time of the driver's call. */
double switch_timer_call_s(const struct switch_timer *timer);

/* The settling time in a switch time that was seen; 0 if the calls can explain that. */
double switch_timer_settling_in(const struct switch_timer *timer, double switch_s);

/* Keeps a copy of the latest step, until `switch_timer_clear`. */
bool switch_timer_keep(struct switch_timer *timer, const struct graph *graph,
                       struct early_step early, struct error *error);
void switch_timer_clear(struct switch_timer *timer);

/* The settling time that the kept steps show. `jitter` is the relative deviation of a pass. */
double switch_timer_fit_settling_s(const struct switch_timer *timer, double jitter);
