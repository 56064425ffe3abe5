/* Finds where the replicas of a loop wait for each other, besides before the optimizer. */
#pragma once

#include "policy/energy/step.h"

struct op_waits {
    bool inside; /* so that all end the operation together */
    bool after;  /* or else as the next one begins, so that all start that together */

    struct window spreads; /* of its end among the replicas, over what their work would give */
    struct window misfits, own_rates, rates_from_last; /* which show a wait as it begins */
};

struct waits {
    const struct graph *graph;
    int replicas;
    bool by_forward; /* sizes say too little, so only times show how the replicas' work differs */
    struct op_waits *ops; /* which start zeroed */
};

/* Whether the replicas meet in or after an operation. */
static inline bool waits_at(const struct waits *waits, int op)
{
    return waits->ops[op].inside || waits->ops[op].after;
}

static inline bool waits_anywhere(const struct waits *waits)
{
    for (int op = 0; op < waits->graph->count; op++)
        if (waits_at(waits, op))
            return true;
    return false;
}

/* Takes a step of each replica, in which none was slowed. */
void waits_learn(struct waits *waits, const struct step *steps);

/*
 * Fills `time_s` with each replica's times, less any wait at the start of a pass. A job that waits
 * before each layer has one too, for the last layer of the pass before, and that is moved back to
 * the pass that caused it.
 */
void waits_align(const struct waits *waits, const struct step *steps, double *time_s);
