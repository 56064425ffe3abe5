/* A round of probes: each runs for a few steps in turn, under an order of its own. */
#pragma once

#include "policy/energy/clock_plan.h"
#include "policy/energy/learning.h"

/* A zeroed round has never been started, and owns no order. */
struct probing {
    int first_order;
    long steps;     /* of each probe */
    long ordered;   /* steps, over all probes */
    long last_step; /* that was ordered */
};

/* How many steps a probe needs, which is more in a short or noisy step. */
long probing_steps_for(const struct step_stats *baseline);

/* Chooses the probes' clocks, and takes the next order ids. */
struct probing probing_start(struct learning *learning, int *last_order);

/* The probe that an order is of, or -1. */
int probing_find(const struct probing *probing, int order);

static inline bool probing_is_ordered(const struct probing *probing)
{
    return probing->ordered == PROBES * probing->steps;
}

/* The clocks for a coming step, until all are ordered. */
struct directive probing_direct(struct probing *probing, const struct learning *learning,
                                long step);
