/*
 * Paces a job's data-parallel replicas, which synchronise at the end of each step. One that would
 * arrive early is slowed to arrive with the last, whether it has less work or another is slow.
 *
 * The tuner sees only the busiest replicas that have not been slowed, so a straggler never enters
 * its baseline.
 */
#pragma once

#include "policy/energy/replica.h"
#include "policy/job_model.h"

enum { PACE_LEVELS = 140 };

struct straggler_control {
    const struct job_model *model;
    struct replica_balance *balance;
    struct straggling *straggling;

    int count;
    struct replica *replicas;
    bool *slowed;
    struct merger merger;

    /* Plans for ever slower paces, made when first needed. They last as long as the model's. */
    struct arena arena;
    int plan_order;
    struct replica_timer timer;
    struct clock_plan levels[PACE_LEVELS];

    struct pace pace;
    int late;        /* replicas */
    long late_steps; /* in a row, in which some replica was */
    long claim_until;
};

bool straggler_control_open(struct straggler_control *control, const struct job_model *model,
                            struct replica_balance *balance, struct straggling *straggling,
                            struct arena *arena, struct error *error);
void straggler_control_close(struct straggler_control *control);

/* What the replicas' steps amount to for the whole job. */
struct job_step {
    struct step step;
    bool waited;                 /* for a straggler, or may have */
    bool straggler_is_permanent; /* so the job should be learnt again with it */
    double lost_s;               /* by our clocks, beyond the plan */
};

/* Takes a step of each replica. */
bool straggler_control_observe(struct straggler_control *control, const struct step *steps,
                               struct job_step *job, struct error *error);

/* Whether a straggler or a debt needs all of the allowed slowdown that the plan leaves. */
bool straggler_control_needs_time(const struct straggler_control *control);

/* Call once for a coming step. Returns whether all replicas should run on the GPUs as found. */
bool straggler_control_wants_baseline(struct straggler_control *control, long step);

/* One replica's clocks, in a step whose clocks would otherwise be `planned`. */
struct directive straggler_control_direct(const struct straggler_control *control, int replica,
                                          struct directive planned);

/* Whether an order is one of those that slow a replica. */
bool straggler_control_gave(const struct straggler_control *control, int order);
