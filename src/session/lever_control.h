/*
 * Connects a budget, a ramp or a sweep to a recorded job. It tells the policy what the recorder and
 * the leases know, and carries out what the policy decides. Like the recorder, it is told the time.
 */
#pragma once

#include "policy/budget/budget_policy.h"
#include "policy/budget/sweep_policy.h"
#include "policy/files/budget_file.h"
#include "session/ramp_control.h"

struct lever_options {
    const struct sweep_request *sweep; /* NULL to hold a budget, a ramp or both */
    double turn_s;                     /* the least that a turn of the sweep lasts */
    struct budget_options budget;
    const char *budget_file; /* from which the budget is read again and again; or NULL */
};

/* These take NULL too. */
static inline bool levers_hold_budget(const struct lever_options *options)
{
    return options && !options->sweep && budget_is_set(&options->budget);
}

static inline bool levers_hold_ramp(const struct lever_options *options)
{
    return options && options->budget.ramp.rate_w_per_s > 0;
}

/* Zero it, and set the first group of fields before opening it. */
struct lever_control {
    const struct lever_options *options;
    struct recorder *recorder;
    struct lease_group *leases;
    FILE *turns; /* where they are recorded, or NULL */

    struct live_job job;
    union {
        struct budget_policy budget;
        struct sweep_policy sweep;
    };
    struct ramp_control ramp;
    double reread_s;
    struct watched_file budget_file;
    int above_lock[VISIBLE_GPUS_MAX]; /* each GPU's readings in a row that were */
    bool said_ignored;
    double
        mean_w[VISIBLE_GPUS_MAX]; /* of each GPU's latest readings, while the job can be paused */
};

void lever_control_open(struct lever_control *control);

/* Takes the daemon's replies and sends the settings. Call it while waiting for the first leases. */
void lever_control_poll(struct lever_control *control, double now_s);

/* Fails unless every GPU is leased and, for a ramp, takes a power limit that can hold it. */
bool lever_control_check(const struct lever_control *control, struct error *error);

/*
 * Holds the budget by pausing, since for some `reason` the GPUs cannot be changed. It gives up any
 * leases. `socket` is the one at which the ranks will find the session.
 */
bool lever_control_use_pauses(struct lever_control *control, const char *socket, const char *reason,
                              struct error *error);

/* Call every LIVE_JOB_PERIOD_S. */
void lever_control_tick(struct lever_control *control, double now_s);

/* For a ramp, call every RAMP_PERIOD_S too. */
void lever_control_tick_ramp(struct lever_control *control, double now_s);

/* This is the recorder's `on_event`, with the control as its context. */
void lever_control_event(void *context, const struct event *event);
struct batch_answer lever_control_batch(struct lever_control *control,
                                        const struct batch_call *call);

/* Call when the job has ended. */
void lever_control_finish(struct lever_control *control);
