/*
 * Holds a live job to a budget, and measures what that costs. Each call adds what should be done to
 * the job's decision.
 */
#pragma once

#include <math.h>

#include "policy/budget/cost_meter.h"
#include "policy/budget/governor.h"
#include "policy/budget/live_job.h"
#include "policy/budget/pause_policy.h"
#include "policy/budget/steerer.h"
#include "policy/ramp/ramp_policy.h"

/* A label that gives the node's share before any rank has joined. */
#define NODE_SHARE_LABEL "node_share"

struct budget_options {
    struct terms terms; /* for the whole job; a budget of INFINITY leaves only a ramp to hold */
    double node_share;  /* unless the job's ranks show a smaller one */
    bool steers;        /* concurrency */
    const struct policy *policy;
    struct ramp_terms ramp; /* which has the same share */
};

static inline bool budget_is_set(const struct budget_options *options)
{
    return options->terms.budget_w < INFINITY;
}

/* What the job does without limits. */
struct budget_baseline {
    bool held;     /* the job has been held back at some time */
    bool has_plan; /* ranks choose clocks of their own, so it never runs uncontrolled */
    bool in_trial;
    double trial_ends_s; /* at the latest; and after a trial, when it has left the window */
    double next_trial_s;
    struct cost_meter meter;
    int segment;        /* of the iterations in that */
    double throttled_s; /* the policy's, as the latest of them ended */
};

/* The steering of how many sequences are generated at once. */
struct waves {
    bool steering;
    struct steerer steerer;
    int own, given; /* the latest batch's concurrency, and the most that it was allowed */
    int trial_setting;
    bool warned[LEVER_DEAD + 1]; /* of each state */

    struct allowance update;  /* which counts generation as no power at all */
    double generated_until_s; /* as far as readings may show it */
    bool update_breaks;
};

struct budget_policy {
    struct live_job *job;
    struct budget_options options; /* with the latest budget */
    bool budget_changed;
    double node_share, labelled_share, rank_share;
    double joined_s;   /* when a rank last joined, until the share has been worked out; else 0 */
    bool site_limited; /* a site's grant is lower than the budget */

    struct job_totals totals; /* at the latest reading */
    double missed_w;          /* by which readings have lately been below the energy counters */
    struct allowance allowance;
    struct governor governor; /* in charge while it has GPUs */
    struct pause_policy pauses;
    struct budget_baseline baseline;
    struct waves waves;

    double throttled_s, unread_s, site_limited_s;
    double peak_w, least_grant_w;
    int concurrency, batch_size; /* of the latest batch that was steered */
};

void budget_policy_open(struct budget_policy *policy, struct live_job *job,
                        struct budget_options options);
void budget_policy_set_budget(struct budget_policy *policy, double budget_w);

/* Holds a job that has no leases by pausing it, through a zeroed table that its ranks will share.
 */
void budget_policy_use_pauses(struct budget_policy *policy, struct pause_table *table);

/* Chooses the GPU settings without a new reading, as is needed once leases have been granted. */
void budget_policy_set_gpus(struct budget_policy *policy);

/* Call every LIVE_JOB_PERIOD_S. */
void budget_policy_tick(struct budget_policy *policy, struct job_power power,
                        struct job_totals totals);

void budget_policy_event(struct budget_policy *policy, const struct event *event, double at_s,
                         struct job_totals totals);
void budget_policy_batch(struct budget_policy *policy, const struct batch_call *call,
                         struct job_totals totals);

/* Warns of what the job never did. */
void budget_policy_finish(struct budget_policy *policy);

/* The results so far. It may be called at any time. */
struct budget_result budget_policy_result(const struct budget_policy *policy);
