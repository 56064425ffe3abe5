/* Holds a live job to a budget, and measures what that costs. */
#pragma once

#include "policy/budget/governor.h"
#include "session/budget/baseline.h"
#include "session/budget/waves.h"

struct budget_policy_options {
    struct terms terms; /* for the whole job */
    double node_share;  /* unless the job's ranks show a smaller one */
    bool steers;        /* concurrency */
    const struct policy *policy;
};

struct budget_policy {
    struct trial_runner *trial_runner;
    struct budget_policy_options options;
    struct budget_result budget_result;
    struct allowance allowance;
    struct governor governor; /* in charge while it has GPUs */
    double throttled_s, unread_s, rationed_s;
    double joined_s; /* when a rank last did, until the share has been worked out; else 0 */

    struct baseline baseline;
    struct waves waves;
    int own, given; /* the latest batch's concurrency, and the most that it was allowed */
};

/* It listens to the trial runner's recorder from now on. */
void budget_policy_open(struct budget_policy *budget_policy, struct trial_runner *trial_runner,
                        struct budget_policy_options options);

/* Call every TRIAL_RUNNER_PERIOD_S. */
void budget_policy_tick(struct budget_policy *budget_policy, double now_s);

/* Takes up a new lease's setting range and sends what is due, without a reading. */
void budget_policy_pull(struct budget_policy *budget_policy, double now_s);

void budget_policy_set_budget(struct budget_policy *budget_policy, double budget_w);

const struct budget_result *budget_policy_finish(struct budget_policy *budget_policy);
