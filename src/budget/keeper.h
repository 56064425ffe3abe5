/* Holds a live job to a budget, and measures what that costs. */
#pragma once

#include "budget/baseline.h"
#include "budget/waves.h"
#include "steer/governor.h"

struct keeper_options {
    struct terms terms; /* for the whole job */
    double node_share;  /* unless the job's ranks show a smaller one */
    bool steers;        /* concurrency */
    const struct policy *policy;
};

struct keeper {
    struct harness *harness;
    struct keeper_options options;
    struct holding holding;
    struct allowance allowance;
    struct governor governor; /* in charge while it has GPUs */
    double throttled_s, unread_s, rationed_s;
    double joined_s; /* when a rank last did, until the share has been worked out; else 0 */

    struct baseline baseline;
    struct waves waves;
    int own, given; /* the latest batch's concurrency, and the most that it was allowed */
};

/* It listens to the harness's recorder from now on. */
void keeper_open(struct keeper *keeper, struct harness *harness, struct keeper_options options);

/* Call every HARNESS_PERIOD_S. */
void keeper_tick(struct keeper *keeper, double now_s);

/* Takes up a new lease's leeway and sends what is due, without a reading. */
void keeper_pull(struct keeper *keeper, double now_s);

void keeper_set_budget(struct keeper *keeper, double budget_w);

const struct holding *keeper_finish(struct keeper *keeper);
