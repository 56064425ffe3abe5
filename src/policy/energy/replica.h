/*
 * Measures a job's data-parallel replicas: as one job, each on its own, and when the last arrives.
 * A replica arrives when it is ready to synchronise, and arrivals are shares of the baseline's.
 */
#pragma once

#include "policy/energy/clock_plan.h"
#include "policy/energy/step.h"

/*
 * The tuner is shown one step for the whole job. The busiest replicas set the job's speed, so that
 * step is the average of theirs.
 */

struct merger {
    const struct graph *graph;
    int replicas;
    struct replica_past *pasts;
    struct window changes; /* of a typical replica's arrival, from one step to the next */
    double *scratch;
    struct step_parts merged;
};

bool merger_create(const struct graph *graph, int replicas, struct arena *arena,
                   struct merger *merger, struct error *error);

/*
 * Takes each replica's step, and which replicas were `slowed` to wait less for the others. The
 * result has the order of the rest, and points into `merger`.
 */
struct step merger_merge(struct merger *merger, const struct step *steps, const bool *slowed);

/* The least relative difference between two replicas' work that is more than noise. */
double merger_tolerance(const struct merger *merger);

#define LEAST_TOLERANCE 0.015

enum { EVIDENCE_STEPS = 2 };

/* When a replica's step arrived, and when it would have on the GPUs as found. */
struct arrival_time {
    double arrival;
    double load;     /* the arrival, over the one that its clocks should have given */
    double as_found; /* by the profile */
    double least;    /* by the clocks alone: no earlier than this */
};

/* What steps are timed against. The arrays have room for each operation. */
struct replica_timer {
    const struct pipeline *pipeline;
    struct clock_plan top;
    double *op_s, *finish_s;
};

struct arrival_time replica_time_step(struct replica_timer *timer,
                                      const struct clock_plan *clock_plan, const double *op_s);

/* When a replica should arrive under a plan. */
static inline double pace_of(const struct replica_timer *timer, const struct clock_plan *clock_plan)
{
    return clock_plan->arrival_s / timer->top.arrival_s;
}

/* A zeroed replica has not been seen yet. */
struct replica {
    struct window loads, least;
    struct window unslowed; /* its arrival under the tuner's plan; 0 if it was slowed */
    enum { KEEPS_UP, SUSPECTED, STRAGGLES } verdict;
    long baseline_steps; /* in a row, up to its latest */
    long cleared;        /* the last step in which it was suspected without cause, or 0 */
    int level;           /* of slowing; 0 for the model's plan */
};

static inline bool replica_is_late(const struct replica *replica)
{
    return replica->verdict != KEEPS_UP;
}

/* A replica is late if its latest steps, up to `step`, could not have arrived by `bar`. */
void replica_judge(struct replica *replica, double bar, const struct step *step);

/*
 * The pace is when a job's last replica arrives. Replicas may wait for each other inside a pass,
 * and then slowing one slows the rest. So a pace that worsens while any replica is slowed is
 * believed only after a trial step on the GPUs as found.
 */

/* Paces are shares of the baseline's arrival. Start zeroed. */
struct pace {
    double seen;    /* in the latest steps */
    double trusted; /* the last that was seen with no replica slowed, or any quicker one since */
    double doubt;   /* the time, in steps, that `seen` has lost against that */
    double worst;   /* of the present stragglers, since the last trial */
    long trial;     /* the step that has been ordered as one, or 0 */
    bool wants_trial;
};

struct pace_sample {
    long step;
    double pace;
    double tolerance; /* as a share of it */
    bool any_slowed, any_late;
};

/* Returns the time, in steps, that has now proved to be lost through our own slowing. */
double pace_observe(struct pace *pace, struct pace_sample sample);

static inline double pace_believed(const struct pace *pace)
{
    return pace->doubt > 0 ? pace->trusted : pace->seen;
}
