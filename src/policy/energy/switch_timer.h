/*
 * Measures the switch time, from asking for a clock until the GPU runs at it. That is the driver's
 * call, which ranks time, and then a settling time, which shows only in the job's own passes.
 */
#pragma once

#include "plan/profile.h"
#include "policy/energy/step.h"

#define ASSUMED_CALL_S 0.01 /* until one has been timed */

/* For a GPU whose settling time has not been measured. */
double assume_settling_s(const char *gpu_name);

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
    struct settling settling;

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

double switch_timer_measured_s(const struct switch_timer *timer);

/* The time to plan for. The user's, unless that is NAN or changes have been seen to act later. */
double switch_timer_planned_s(const struct switch_timer *timer, double told_s);

/* Takes a switch time that was seen. Its settling time is 0 if the calls can explain it. */
void switch_timer_set(struct switch_timer *timer, double switch_s);

/* How long after a change of order the steps hold enough of the old clocks to mislead; may be 0. */
double switch_timer_leftover_s(const struct switch_timer *timer, double step_s, double slowdown);

/* Whether a job that keeps its clock between steps went to or from the baseline so recently. */
bool switch_timer_is_mixed(const struct switch_timer *timer, double leftover_s);

/* Keeps a copy of the latest step, until `switch_timer_clear`. */
bool switch_timer_keep(struct switch_timer *timer, const struct graph *graph,
                       struct early_step early, struct error *error);
void switch_timer_clear(struct switch_timer *timer);

/* Sets the settling time that the kept steps show. `jitter` is the relative deviation of a pass. */
void switch_timer_fit(struct switch_timer *timer, double jitter);
