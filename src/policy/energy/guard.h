/*
 * Keeps a job's slowdown within what is allowed. The guard measures it, the safety margin keeps
 * plans below it, and the debt counts what the guard cannot see.
 *
 * The guard compares the span of a step's passes, since clocks are left alone outside it, and data
 * loading and logging there would only add noise. (A loop keeps its clock, so its span is its
 * step.) Slowdowns are shares of the whole baseline step.
 *
 * Short steps are taken in groups, and the guard counts each group's mean as one step. False alarms
 * would otherwise come hundreds of times as often, and each costs a check of well over a second.
 */
#pragma once

#include "policy/energy/learning.h"

#define GROUP_S 0.2

/* Start with `{.allowed = ...}`. */
struct guard {
    double allowed;
    double step_s;
    struct window baseline_s;
    int remembered;
    struct tally baseline_group, planned_group; /* that are being filled */
    long group_steps;                           /* in the latest group of baseline steps */

    struct tally slowdowns; /* under the present plan, each against the baseline of its time */
    struct window planned_s;
    struct tally streak_s; /* the latest spans, since `excess` was last zero */
    double excess;
};

/* From now on compares with these, the latest baseline steps that it has seen. */
void guard_start(struct guard *guard, const struct step_stats *baseline);

/* The same for the same work. Noisy steps join the earlier ones, if they agree with them. */
void guard_rebase(struct guard *guard, const struct step_stats *baseline);
void guard_watch_new_plan(struct guard *guard);

/*
 * Whether noise calls for more baseline steps: while the plan `is_new`, and whenever it seems too
 * slow without that being certain.
 */
bool guard_wants_baseline(const struct guard *guard, bool is_new);

/* Returns whether this step says that the baseline has moved since the others. */
bool guard_see_baseline(struct guard *guard, double span_s);

/* Returns whether there is now cause to measure the baseline again and ask for a verdict. */
bool guard_see_planned(struct guard *guard, double span_s);

/* How much slower than the plan's steps one with this span is. */
double guard_extra(const struct guard *guard, double span_s);

/* How much of the allowed slowdown the plan leaves unused, less what drift and noise may hide. */
double guard_unused(const struct guard *guard);

struct verdict {
    bool too_slow;
    double slowdown;
    long steps_owed; /* baseline steps that would bring the mean back within the allowance */
};

struct verdict guard_verdict(const struct guard *guard);

/* The safety margin is how far below the allowed slowdown a plan aims, and with what caution. */

struct safety_margin {
    double allowed, aim;
    double throttling; /* taken off the aim, since a throttled baseline may jump */
    struct caution caution;
};

/* For a profile that is fresh from probes of so many steps each. Leaves the jitter at zero. */
struct safety_margin safety_margin_for(const struct learning *learning, long probe_steps,
                                       double allowed);

/* Widens the margin after a plan was measured to have this slowdown, which is too much. */
void safety_margin_back_off(struct safety_margin *margin, double slowdown);

/* Takes back half of what back-offs have added. Returns false if there was nothing. */
bool safety_margin_relax(struct safety_margin *margin);

/*
 * The debt is lost time that the guard cannot see: in the steps after a straggler recovers, and in
 * an unusually long pass whose slack the plan has used. While it is over one step (or 1 s), only a
 * lasting straggler is followed. At half as much again, the job runs at baseline until the debt has
 * shrunk.
 */

struct debt {
    double steps;    /* in steps; negative for time in hand */
    bool no_pacing;  /* no replica may be slowed to match another */
    bool no_slowing; /* nothing may be slowed at all */
};

/*
 * Adds a step that took the share `lost` longer than planned. An `unslowed` step ran at the speed
 * of the GPUs as found, and so repays all of the `allowed` slowdown.
 */
void debt_add_step(struct debt *debt, double lost, bool unslowed, double allowed, double step_s);
