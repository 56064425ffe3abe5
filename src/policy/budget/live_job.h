/*
 * What a budget or a sweep knows about a running job, and what it decides for it. The job is
 * described by values (the time, power readings, energy totals, events and the state of the leases)
 * and the decision is a value too, which the session carries out.
 *
 * The job's work is cut into iterations at the best marks that it gives: batches, or else token
 * counts, or else steps. A trial is the iterations since a setting was last changed or judged.
 */
#pragma once

#include "analysis/runs/job_figures.h"
#include "policy/budget/budget_result.h"
#include "policy/levers.h"

#define LIVE_JOB_PERIOD_S 0.1 /* between readings */

enum { TRIAL_READINGS = 1 << 14, WARM_UP_ITERATIONS = 2, DECISION_WARNINGS_MAX = 4 };

/* A reading of all the job's GPUs together. */
struct job_power {
    double now_s;
    double power_w;  /* NAN if any GPU's reading is missing or stale */
    double other_w;  /* lately, of the GPUs that have no rank to pause them */
    double age_s;    /* of the oldest */
    bool capped;     /* some GPU is at its power limit */
    bool above_lock; /* every GPU has long run faster than the clock that is set */
    bool generating; /* some GPU is generating a batch */
};

/* The job's totals when an event or a batch arrives. */
struct job_totals {
    double now_s;
    double used_j;     /* may be NAN */
    long gaps;         /* in that */
    double rank_share; /* of the job's ranks, which are on this node */
};

struct lease_state {
    int gpus;                   /* 0 if there are no leases */
    struct setting_range range; /* of the GPUs that are leased; zeros if none is */
    int unlimited_w;            /* the most that one of them which takes no limit may draw; or 0 */
    double grant_w;             /* the sum of a site's limits if it has lowered any, or INFINITY */
    bool stuck;                 /* some GPU has a limit of ours that can no longer be changed */
    bool away;                  /* some GPU has no lease for now, and unknown settings */
    bool lost;                  /* some GPU has none for good */
    bool serves_ranks;          /* some rank may ask for clocks, to save energy */
    bool saving;                /* some rank has asked for a lower clock, to save energy */
    bool locked_by_hand;        /* some GPU's core clock is, and so does not follow the settings */
};

struct decision {
    bool send;    /* the GPU settings, now */
    bool release; /* the leases, for good */
    struct batch_answer answer;

    bool has_turn; /* that has finished, and whose readings last until the next one is taken */
    enum lever_kind lever;
    struct turn turn;

    double paused_gpu_s; /* since the last decision, summed over the GPUs */

    char notice[MESSAGE_SIZE]; /* for the user, or empty */
    int warning_count;
    struct {
        const char *subject;
        char text[MESSAGE_SIZE];
    } warnings[DECISION_WARNINGS_MAX];
};

/* One iteration, or the sum of several. */
struct work_done {
    double iterations, seconds, tokens;
    double energy_j, energy_s; /* steps are reported late, so energy has its own time span */
};

enum iteration_kind { NO_MARKS, STEP_MARKS, TOKEN_MARKS, BATCH_MARKS };

struct iterations {
    enum iteration_kind kind;
    int segment;          /* changes with the kind, and when the job restarts */
    struct work_done all; /* of this segment */

    /*
     * Ranks count tokens at almost one moment and in any order. So only the first process's counts
     * mark iterations, and its tokens are scaled to all processes afterwards.
     */
    int first_counter;
    int newest, newest_at_mark; /* of the processes that have counted */
    double first_tokens, tokens;

    struct job_totals mark; /* at the latest mark */
    double marked_s, marked_tokens;
};

struct live_trial {
    struct work_done work;
    bool throttled;
    bool spoiled; /* so it says nothing about its setting */
    long seen;
    int stride, readings; /* a long trial keeps only one reading in so many */
    double power_w[TRIAL_READINGS];
};

struct live_job {
    bool knows_server; /* the GPUs of a program that serves the job's batches are recorded */
    double now_s, read_s;
    bool fresh;      /* the latest reading is recent enough to justify more power */
    bool ramp_holds; /* the job back, so its power says nothing of what a budget's limits allow */
    struct lease_state leases;
    long batch; /* the latest that any process has begun */

    struct iterations iterations;
    struct live_trial trial;
    double settled_s; /* iterations that start before this are in no trial */

    struct gpu_settings gpu_settings; /* what the GPUs are to be set to */
    struct gpu_settings fallback;     /* and what instead, if the policy stops being called */
    struct decision decision;         /* until the session takes it */
};

static inline bool leases_control_gpus(const struct lease_state *leases)
{
    return leases->range.top_mhz > 0;
}

void live_job_open(struct live_job *job);
void live_job_set_leases(struct live_job *job, struct lease_state leases);

struct job_sample {
    struct job_power power;
    double seconds; /* since the one before */
    bool throttled; /* by our settings */
};

struct job_sample live_job_read(struct live_job *job, struct job_power power);

/* Returns whether an event, of the time `at_s`, has added an iteration to the trial. */
bool live_job_event(struct live_job *job, const struct event *event, double at_s,
                    struct job_totals totals, struct work_done *iteration);

enum batch_start { BATCH_REPEATED, BATCH_BEGUN, BATCH_ENDED_ITERATION };

/* Each of the job's processes announces each batch, and all but the first repeat it. */
enum batch_start live_job_batch(struct live_job *job, const struct batch_call *call,
                                struct job_totals totals, struct work_done *iteration);

/* A batch as far as it can be steered. It warns of one that cannot. */
struct batch_shape live_job_steerable(struct live_job *job, const struct batch_call *call);

/* Starts a new trial, once a change that is made now has taken effect. */
void live_job_restart_trial(struct live_job *job);

/* Adds the trial to the decision as a turn. Returns that, or NULL if the trial says nothing. */
const struct turn *live_job_finish_turn(struct live_job *job, enum lever_kind lever,
                                        double setting);

/* `subject` must last until the decision is taken. */
void live_job_warn(struct live_job *job, const char *subject, const char *text);

void work_done_add(struct work_done *sum, struct work_done more);

/* What the job's work is counted in, and the rates of some of that work. */
const char *live_job_unit(const struct live_job *job);
struct work_rates live_job_rates(const struct live_job *job, struct work_done work);
