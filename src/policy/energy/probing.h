/* A round of probes, each of which holds the GPUs at one clock for a few steps. */
#pragma once

#include "policy/energy/learning.h"
#include "policy/energy/switch_timer.h"

/* Each probe has its own order. A zeroed round has none. */
struct probing {
    struct learning *learning;
    struct switch_timer *timer;
    double slowdown; /* that is allowed */

    int first_order;
    int probe;                  /* that is being ordered; PROBES once all have been */
    long ordered;               /* steps of that probe */
    long first_step, last_step; /* that were ordered */

    bool timed;     /* the first probe has shown the switch time */
    double early_s; /* for so long into a probe, the clock before it may still be in force */
};

/* How many steps a probe needs, which is more if they are short. */
long probing_steps_for(const struct step_stats *baseline);

/* Chooses the probes' clocks, and takes the next order ids. */
struct probing probing_start(struct learning *learning, struct switch_timer *timer, double slowdown,
                             int *last_order);

/* The probe that an order is of, or -1. */
int probing_find(const struct probing *probing, int order);

/* The first operation's clock under an order; 0 unless that is a probe's. */
int probing_opening_mhz(const struct probing *probing, int order);

/* The clocks for a coming step. After the last probe they are the baseline's. */
struct directive probing_direct(struct probing *probing, long step);

/*
 * Power falls by half as the first probe begins, and the energy counter spreads that over the steps
 * just before. Returns those without their energy, and any other step as it is.
 */
struct step probing_drop_blurred(const struct probing *probing, struct step step);

/*
 * Whether the timer's latest step came so soon after a probe began or ended that it may hold two
 * clocks. Only the whole round shows the switch time well, so such steps are kept until then.
 */
bool probing_is_early(const struct probing *probing, const struct step *step);
bool probing_keep_early(const struct probing *probing, const struct step *step, bool regular,
                        struct error *error);

/* Takes any other step that is regular and does not close the round. */
void probing_add(struct probing *probing, const struct step *step);

/* Whether the timer's latest step follows the last probe, and ran mostly on the GPUs as found. */
bool probing_is_closed_by(const struct probing *probing, const struct step *step);

/* Fits the settling time. The early steps that began after it then count after all. */
void probing_finish(const struct probing *probing);

/* Fails, with the reason for the user, if the round shows that locks are of no use. */
bool probing_check_locks(const struct probing *probing, struct error *error);
