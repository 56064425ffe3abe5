/*
 * Divides each step of a loop into what every replica worked, and what it waited for the others.
 * What even the last replica pays, such as an exposed all-reduce, counts as work.
 */
#pragma once

#include "policy/energy/size_model.h"

struct loop_work {
    struct size_model sizes;
    bool partial; /* the job has more replicas than these */
    int gathered; /* reference steps */

    /* What those showed. */
    bool sized;
    bool varies;      /* in size */
    bool unexplained; /* its passes vary by more than any sizes explain */

    const struct step *const *next, *const *end; /* the steps that have yet to be divided */
    const struct step *latest_steps;
    struct window closings_s; /* from the last replica's last pass until the step's work ended */

    /* These describe the step that was last divided. */
    double *work_s;   /* by replica, and then by operation */
    double *wait_s;   /* of each replica */
    double outside_s; /* for how much of that all waited for a replica that is not among them */
};

bool loop_work_create(const struct graph *graph, int replicas, bool partial, struct arena *arena,
                      struct loop_work *loop, struct error *error);

/* Whether a step of each replica has sizes of the kind that the earlier ones had. */
bool loop_work_accepts(const struct loop_work *loop, const struct step *steps);

/* Takes such steps. The first few are kept in the arena, until they have shown where ranks wait. */
bool loop_work_add(struct loop_work *loop, const struct step *steps, struct arena *arena,
                   struct error *error);

/* Divides and returns the steps that are ready, a call for each, and then gives NULL. */
const struct step *loop_work_next(struct loop_work *loop);

static inline double loop_work_s(const struct loop_work *loop, int replica, int op)
{
    return loop->work_s[replica * loop->sizes.graph->count + op];
}
