/*
 * What it takes to try settings on a live job: its power, its laps and its GPUs' leases. Like the
 * recorder that it listens to, it is told the time.
 */
#pragma once

#include "budget/laps.h"
#include "budget/yoke.h"
#include "recorder/recorder.h"
#include "steer/levers.h"

#define HARNESS_PERIOD_S 0.1

enum { STINT_READINGS = 1 << 14, WARM_LAPS = 2 };

/* The laps since a setting was last changed or judged. */
struct stint {
    struct leg leg;
    bool throttled;
    bool spoiled; /* by a missing reading, or by its owner */
    long offered;
    int stride, readings; /* a long stint keeps only every so many */
    double power_w[STINT_READINGS];
};

/* Start with `{.recorder = ...}`, and add the GPUs to the yoke. */
struct harness {
    struct recorder *recorder;
    FILE *turns;       /* where they are recorded, or NULL */
    bool knows_server; /* the GPUs of a program that serves the job's batches are recorded */

    struct yoke yoke;
    struct reins reins; /* what the GPUs are to be set to */
    struct laps laps;
    struct stint stint;
    double settled_s; /* laps that start before this are in no stint */
    double read_s;
    bool fresh; /* the latest reading is enough so to justify more power */
    long batch; /* the latest that any process has begun */
};

struct power_sample {
    struct total_power total;
    double seconds; /* since the one before */
    bool throttled; /* by us */
};

/* Call every HARNESS_PERIOD_S. */
struct power_sample harness_read(struct harness *harness, double now_s);

/* Sends the reins to the GPUs. Call after changing them, and every period. */
void harness_pull(struct harness *harness, double now_s);

/* Whether this is the first call for a batch. It is so only once. */
bool harness_open_batch(struct harness *harness, const struct batch_call *call);

/* Each returns whether a lap has been added to the stint, and gives it. */
bool harness_hear(struct harness *harness, const struct event *event, struct leg *leg);
bool harness_hear_batch(struct harness *harness, struct leg *leg);

/* A batch as far as it can be steered. It warns of one that cannot. */
struct batch_shape harness_offer(struct harness *harness, const struct batch_call *call);

/* Starts a new stint, once a change that is made now has taken hold. */
void harness_restart(struct harness *harness);

/* Gives the stint as a turn, and records it. Returns false for one that tells nothing. */
bool harness_take_turn(struct harness *harness, enum lever_kind lever, double setting,
                       struct turn *turn);
