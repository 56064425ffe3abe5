/*
 * Decides the clocks of a job whose energy is to be saved. It is told of each finished step, and is
 * asked for each coming one. It is asked a few steps ahead, so each directive has an id, its order,
 * by which its steps are known when they are reported.
 *
 * Callers may read the model, and never see the policies behind it.
 */
#pragma once

#include "policy/job_model.h"
#include "policy/kernels/region_schedule.h"

/* A zeroed arbiter has not been started. It must not be moved once it has. */
struct arbiter {
    struct job_model model;
    struct policies *policies; /* NULL unless it has been started */
    struct arena arena;
    int last_id; /* which carries over to the next graph, since orders may still be under way */
};

/*
 * Starts on a graph. The arbiter sets `job.last_id` itself. All that is passed by pointer must last
 * until `arbiter_end`, after which the arbiter may be started on another graph.
 */
bool arbiter_start(struct arbiter *arbiter, struct job_setup job, struct history *history,
                   struct error *error);
void arbiter_end(struct arbiter *arbiter);

/* These three may be called at any time. Only the cap carries over to the next start. */
void arbiter_set_cap(struct arbiter *arbiter, struct job_cap cap);
void arbiter_stop_regions(struct arbiter *arbiter);
void arbiter_stop(struct arbiter *arbiter); /* from now on, steps are only measured */

/* A step that followed the graph. */
struct finished_step {
    const struct step *replicas;
    bool throttled; /* some GPU was at its power limit */
    struct region_stats region_stats;
};

/* Sets `capped` if a power cap held the step back. After a failure, call `arbiter_stop`. */
bool arbiter_observe(struct arbiter *arbiter, struct finished_step step, bool *capped,
                     struct error *error);

/* Takes a step that did not follow the graph. */
bool arbiter_observe_other(struct arbiter *arbiter, long step, struct error *error);

/* Takes the times of a pass's kernels. After a failure, call `arbiter_stop_regions`. */
bool arbiter_take_timing(struct arbiter *arbiter, const struct timing *timing, struct error *error);

/* The kind of step that an order makes: "baseline", "probe", "plan", "paced" or "other". */
const char *arbiter_name_order(const struct arbiter *arbiter, int order);

struct replica_directive {
    struct directive clocks;
    const struct balance_terms *balance; /* NULL unless its rank may lower them by itself */
    int memory_mhz;                      /* 0 for unlocked */
    bool capped;                         /* the clocks are for the present power limit */
    bool traced;                         /* kernel launches are to be followed */
    bool timed;                          /* and their times measured */
};

struct op_directive {
    int core_mhz;
    double handover_s;
    const struct region_schedule *schedule; /* or NULL */
    bool timed;

    /* Only where ranks are balanced. */
    double found_s; /* at the reference size */
    enum op_wait wait;
};

/* Call the first once for each coming step, in order. The other two give what it decided. */
void arbiter_decide(struct arbiter *arbiter, long step);
struct replica_directive arbiter_direct(const struct arbiter *arbiter, int replica);
struct op_directive arbiter_direct_op(const struct arbiter *arbiter,
                                      const struct replica_directive *directive, int op);
