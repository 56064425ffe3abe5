/* Predicts a step: when each operation runs under a plan, and what the whole step costs. */
#pragma once

#include "plan/profile.h"

struct pipeline {
    const struct graph *graph;
    const struct profile *profile;
    double switch_s; /* from asking for a clock until it acts */
    bool cyclic; /* clocks stay locked between steps: a rank's last op hands over to its first */

    /* From each rank's step's start to its first operation; NULL if all ranks start together. */
    const double *lead_s;
};

/* When a rank asks for the clock of its first operation, which starts at `start_s`. */
static inline double first_request_s(const struct pipeline *pipeline, int rank, double start_s)
{
    return pipeline->lead_s ? start_s - pipeline->lead_s[rank] : 0;
}

/* What all ranks together draw while they wait. */
static inline double pipeline_idle_w(const struct pipeline *pipeline)
{
    return pipeline->graph->ranks * pipeline->profile->idle_w;
}

/* One step, for all ranks together. */
struct cost {
    double time_s;
    double energy_j;
};

struct timeline {
    double *start_s, *finish_s, *energy_j; /* of each operation */
    struct clock_state *clocks;
};

/* Noise in one operation: factors on its own time, and on the time of the change after it. */
struct op_noise {
    double op, change;
};

bool timeline_create(const struct graph *graph, struct arena *arena, struct timeline *timeline,
                     struct error *error);

/*
 * How far into an operation its rank asks for the next one's clock, unless it has ended by then.
 * Asking early hides the time that a change takes.
 */
double handover_s(const struct pipeline *pipeline, const int *core_mhz, int op);

#define SWITCH_JITTER 0.45   /* of 18,950 calls on a V100, one in twenty took twice the median */
#define SETTLING_JITTER 0.15 /* changes on H100s are reported to take 50 to 80 ms */

/* The part of the switch time that follows the driver's call. */
static inline double pipeline_settling_s(const struct pipeline *pipeline)
{
    double settling_s = pipeline->profile->settling.time_s;

    return settling_s > 0 ? lesser(settling_s, pipeline->switch_s) : 0;
}

/* How far a change's time may be from the switch time, as a standard deviation. */
static inline double switch_deviation_s(const struct pipeline *pipeline)
{
    double settling_s = pipeline_settling_s(pipeline);
    double varying_s =
        SWITCH_JITTER * (pipeline->switch_s - settling_s) + SETTLING_JITTER * settling_s;

    return pipeline->switch_s > 0 ? greater(varying_s, pipeline->profile->settling.error_s) : 0;
}

/*
 * How early a change is asked for, in switch times, if all of that is the call. Real changes vary
 * in length, so a rise is aimed before the end of the slower work and a fall after the end of the
 * faster: either error then costs a little energy rather than time.
 */
#define RISE_LEAD 1.4
#define FALL_LEAD 0.6

/* The handover in an operation of `op_s`, before a rise or a fall. */
static inline double handover_within_s(const struct pipeline *pipeline, double op_s, bool rises)
{
    double margin_s =
        ((rises ? RISE_LEAD : FALL_LEAD) - 1) * switch_deviation_s(pipeline) / SWITCH_JITTER;

    return clamp(op_s - pipeline->switch_s - margin_s, 0, op_s);
}

/*
 * Whether each rank hands over to its top clock after its last operation. The overhead is work too,
 * and a clock that is still low by then would slow it.
 */
static inline bool ends_at_top(const struct pipeline *pipeline)
{
    return !pipeline->cyclic && pipeline->profile->overhead_s > 0;
}

/*
 * Runs each operation at its clock in `core_mhz`, with its `noise` unless that is NULL. A rank
 * starts the step at its top clock, or in a cyclic pipeline as a step before left it. After asking
 * for another it runs at the old one until the change acts. One call is under way at a time, and
 * then the newest request follows.
 */
struct cost timeline_run(struct timeline *timeline, const struct pipeline *pipeline,
                         const int *core_mhz, const struct op_noise *noise);

/* The plan that runs everything at the top clock, or NULL if memory runs out. */
int *top_clocks(const struct pipeline *pipeline, struct arena *arena);

/* Makes `plan_mhz` the plan that keeps as near to one clock as each operation's curve reaches. */
void hold_one_clock(const struct pipeline *pipeline, int core_mhz, int *plan_mhz);
