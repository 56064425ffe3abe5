/*
 * What the energy policies know about a job. It is plain data that all of them may read. Each part
 * has one writer, which is given a pointer to that part and sees the rest as const.
 *
 * The model describes one graph of passes, and starts again when the job's schedule changes.
 */
#pragma once

#include "policy/energy/balance_terms.h"
#include "policy/energy/guard.h"
#include "policy/energy/outcome.h"

/* What a job is and what its user allows. It does not change. */
struct job_setup {
    const struct graph *graph;
    int replicas, gpus;           /* of the whole job */
    struct clocks core, memory;   /* those that may be used, from the top one */
    const struct profile *stored; /* from an earlier run, or NULL */
    double slowdown;
    double switch_s; /* NAN to go by the measured changes */
    bool by_region;  /* clocks may change within passes */
    bool dry_run;    /* no clock will change */
    bool new_ranks;  /* so steps count from 0 again */

    struct warnings *warnings; /* any policy may add one */
    int *last_id;              /* and take the next id for an order or a region schedule */
};

/* The lowest power limit on any of the job's GPUs. A zeroed one is none. */
struct job_cap {
    int limit_w;
    bool lowered; /* below what the GPU would have without a site or a budget */
};

enum phase { MEASURING, PROBING, PLANNED, CHECKING, SAFE_CLOCK, STOPPED };

/* The job's baseline, its profile and its current plan. */
struct tuning {
    enum phase phase;
    struct learning learning;
    long probe_steps; /* that a probe needs, or would if the profile were not a stored one */

    struct profile profile;
    bool probed;         /* the profile was learnt in this run, rather than stored */
    bool first_workload; /* the job is still doing what it began with */
    int profiles_learnt, plans_made;

    struct pipeline pipeline;
    struct safety_margin margin;
    struct plan plan;
    struct clock_plan clock_plan; /* the plan's, or at a SAFE_CLOCK only a directive */
    struct dither dither;

    /* These two carry over to the next graph. */
    long probe_after;   /* no new round of probes starts before this step */
    long probing_pause; /* how long the next round will put off the one after it */
};

enum { LOAD_CLASSES = 8 };

/* How the job's data-parallel replicas compare. */
struct replica_balance {
    bool varies;        /* from step to step, so that the balance control writes the next two */
    double light_share; /* of the replicas, which have less work than the baseline's busiest */
    double light_loads[LOAD_CLASSES]; /* their share of that work, in equally large classes */
    struct debt debt;                 /* which carries over to the next graph */
};

enum region_stage { REGIONS_OFF, REGIONS_WAITING, REGIONS_TIMING, REGIONS_TIMED, REGIONS_IN_USE };

struct region_state {
    enum region_stage stage;
    const struct schedule_set *schedules; /* with the kernels' costs, as they were last timed */
    int times_measured;
};

struct job_model {
    struct job_setup job;           /* written by the arbiter */
    struct job_cap cap;             /* by the arbiter */
    struct tuning tuning;           /* by the tuner */
    struct replica_balance balance; /* by the straggler control, unless it varies */
    bool learnt_under_cap;          /* by the cap control: a power cap slowed the probes */
    struct region_state regions;    /* by the region tuner */
    const struct history *history;  /* which lasts for the whole run, and names its own writers */
};

static inline bool tuning_has_plan(const struct tuning *tuning)
{
    return tuning->phase == PLANNED || tuning->phase == CHECKING;
}

/* The clocks of an order, if it is the current plan's or the slower one's; otherwise NULL. */
static inline const struct clock_plan *tuning_find_plan(const struct tuning *tuning, int order)
{
    if (order == ORDER_BASELINE)
        return NULL;
    if (order == tuning->clock_plan.directive.id)
        return &tuning->clock_plan;
    return order == tuning->dither.clock_plan.directive.id ? &tuning->dither.clock_plan : NULL;
}

/* Whether it has replicas that could be slowed within a step, by what that step holds. */
static inline bool job_can_balance(const struct job_setup *job)
{
    return graph_is_loop(job->graph) && job->replicas > 1 && job->graph->ops[0].pass == FORWARD &&
           job->graph->count > 1 && job->graph->count <= BALANCED_OPS_MAX &&
           job->graph->microbatches <= MICROBATCHES_MAX;
}

/* Primes, so as not to coincide with a job's own periods. */
enum { SPOT_CHECK_EVERY = 97, SPOT_CHECK_OFTEN = 23 };

/* One step in so many is at baseline: more if that may jump, or if the steps cannot be scaled. */
static inline int tuning_spot_check_every(const struct tuning *tuning, const struct job_setup *job)
{
    bool unscaled = tuning->phase == SAFE_CLOCK && !job_can_balance(job);

    return tuning->margin.throttling > 0 || unscaled ? SPOT_CHECK_OFTEN : SPOT_CHECK_EVERY;
}

/* How many GPUs each of the profile's ranks stands for. */
static inline double job_gpus_per_rank(const struct job_setup *job)
{
    return (double)job->gpus / job->graph->ranks;
}
