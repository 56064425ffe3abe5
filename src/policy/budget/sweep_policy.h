/*
 * Sweeps the levers of a live job, and then leaves it as it was. Each call adds what should be done
 * to the job's decision.
 */
#pragma once

#include "policy/budget/lever_sweep.h"
#include "policy/budget/live_job.h"

struct sweep_policy {
    struct live_job *job;
    struct sweep_request request;
    double turn_s; /* the least that a turn lasts */

    bool begun, trying;
    struct lever_sweep sweep; /* with the results so far */
    enum lever_kind lever;
    double setting;
    struct batch_answer answer; /* to the first process that began the latest batch */
    double work_s;              /* in a batch of the job's own shape, without any pause */
};

void sweep_policy_open(struct sweep_policy *policy, struct live_job *job,
                       const struct sweep_request *request, double turn_s);

/* Call every LIVE_JOB_PERIOD_S. */
void sweep_policy_tick(struct sweep_policy *policy, struct job_power power);

void sweep_policy_event(struct sweep_policy *policy, const struct event *event, double at_s,
                        struct job_totals totals);
void sweep_policy_batch(struct sweep_policy *policy, const struct batch_call *call,
                        struct job_totals totals);

/* Warns of what the job was too short for. */
void sweep_policy_finish(struct sweep_policy *policy);
