/*
 * What a job's steps show without any change of clock, in constant memory: how long its ranks wait
 * for each other, and all that a forecast needs. It describes one graph of passes.
 */
#pragma once

#include "base/random.h"
#include "policy/energy/loop_work.h"
#include "policy/energy/replica.h"
#include "policy/job_model.h"

enum { SLACKS_KEPT = 2048 };

/* One replica of a loop, from one wait for the others to the next. */
struct slack {
    double work_s, spare_s;
    double unknown_s; /* of the work, before the replica could know that it has time to spare */
    bool opens;       /* the step */
};

/* Set the first group of fields, and create it. */
struct observed_job {
    const struct graph *graph;
    struct clocks offered;
    int replicas;
    bool partial;    /* the job has more ranks than these */
    bool forecasts;  /* or else it only measures waits */
    bool sizes_late; /* a step's sizes are not all known by the end of its first pass */

    struct arena *arena;
    long steps; /* that were not left out */
    struct window steps_s, pauses_s, pause_shares;
    struct loop_work loop; /* zeroed for a pipeline */

    /* These grow until they are cleared. */
    double *waited_s;  /* by replica, for the others */
    double *bubbles_s; /* by replica, and then by rank of a pipeline */

    struct learning learning; /* whose baseline is the busiest replicas' first steps */
    int restarts;
    struct merger merger;
    struct step_parts parts;
    double *finish_s, *ends_s;
    bool *slowed;             /* which none is */
    struct tally *arrivals_s; /* of each replica, had it waited for no other */

    /* A loop's totals over all replicas and steps, and an even sample of its intervals. */
    double work_s, spare_s, rest_s;
    struct tally wait_shares; /* of each step, whose spread says how well the steps show the job */
    struct slack *slacks;
    long slacks_seen;
    struct random random;
};

bool observed_job_create(struct observed_job *job, struct arena *arena, struct error *error);

/* Whether a step of each replica is of the kind that the earlier ones were. */
bool observed_job_accepts(struct observed_job *job, const struct step *steps);

/* Takes such steps, and leaves out those that hold an evaluation, a checkpoint or the like. */
bool observed_job_add(struct observed_job *job, const struct step *steps, struct error *error);

void observed_job_clear_waits(struct observed_job *job);

/* Finds the replicas that the straggler control would slow, and the loads that it would go by. */
void observed_job_find_light(const struct observed_job *job, struct replica_balance *balance);
