/* A round of probes, each of which holds the GPUs at one clock for a few steps. */
#pragma once

#include "policy/energy/guard.h"
#include "policy/energy/switch_timer.h"

/* Each probe has its own order. A zeroed round has none. */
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

/*
 * Whether the timer's latest step came so soon after a probe began or ended that it may hold two
 * clocks. Only the whole round shows the switch time, so such steps are kept until then.
 */
bool probing_is_early(const struct probing *probing, const struct switch_timer *timer,
                      const struct step *step);
bool probing_keep_early(const struct probing *probing, struct learning *learning,
                        struct switch_timer *timer, struct early_step early, struct error *error);

/* Fits the settling time. The early steps that began after it then count after all. */
void probing_take_early(struct learning *learning, struct switch_timer *timer, struct guard *guard);

/* Fails, with the reason for the user, if the round shows that locks are of no use. */
bool probing_check_locks(const struct learning *learning, double switch_s, struct error *error);
