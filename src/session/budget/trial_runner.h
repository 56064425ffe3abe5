/*
 * What it takes to try settings on a live job: its power, its laps and its GPUs' leases. Like the
 * recorder that it listens to, it is told the time.
 */
#pragma once

#include "policy/levers.h"
#include "session/budget/laps.h"
#include "session/budget/lease_group.h"
#include "session/recorder.h"

#define TRIAL_RUNNER_PERIOD_S 0.1

enum { TRIAL_READINGS = 1 << 14, WARM_LAPS = 2 };

/* The laps since a setting was last changed or judged. */
struct live_trial {
    struct leg leg;
    bool throttled;
    bool spoiled; /* by a missing reading, or by its owner */
    long offered;
    int stride, readings; /* a long trial keeps only every so many */
    double power_w[TRIAL_READINGS];
};

/* Start with `{.recorder = ...}`, and add the GPUs to the lease group. */
struct trial_runner {
    struct recorder *recorder;
    FILE *turns;       /* where they are recorded, or NULL */
    bool knows_server; /* the GPUs of a program that serves the job's batches are recorded */

    struct lease_group lease_group;
    struct gpu_settings gpu_settings; /* what the GPUs are to be set to */
    struct laps laps;
    struct live_trial trial;
    double settled_s; /* laps that start before this are in no trial */
    double read_s;
    bool fresh; /* the latest reading is enough so to justify more power */
    long batch; /* the latest that any process has begun */
};

struct power_sample {
    struct total_power total;
    double seconds; /* since the one before */
    bool throttled; /* by us */
};

/* Call every TRIAL_RUNNER_PERIOD_S. */
struct power_sample trial_runner_read(struct trial_runner *trial_runner, double now_s);

/* Sends the GPU settings to the GPUs. Call after changing them, and every period. */
void trial_runner_pull(struct trial_runner *trial_runner, double now_s);

/* Whether this is the first call for a batch. It is so only once. */
bool trial_runner_open_batch(struct trial_runner *trial_runner, const struct batch_call *call);

/* Each returns whether a lap has been added to the trial, and gives it. */
bool trial_runner_hear(struct trial_runner *trial_runner, const struct event *event,
                       struct leg *leg);
bool trial_runner_hear_batch(struct trial_runner *trial_runner, struct leg *leg);

/* A batch as far as it can be steered. It warns of one that cannot. */
struct batch_shape trial_runner_offer(struct trial_runner *trial_runner,
                                      const struct batch_call *call);

/* Starts a new trial, once a change that is made now has taken hold. */
void trial_runner_restart(struct trial_runner *trial_runner);

/* Gives the trial as a turn, and records it. Returns false for one that tells nothing. */
bool trial_runner_take_turn(struct trial_runner *trial_runner, enum lever_kind lever,
                            double setting, struct turn *turn);
