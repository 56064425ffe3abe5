/*
 * Watches whether planned steps are slower than allowed. It compares the span of a step's passes,
 * since clocks are left alone outside it, and data loading and logging there would only add noise.
 * (A loop keeps its clock, so its span is its step.) Slowdowns are shares of the whole baseline
 * step.
 */
#pragma once

#include <stdbool.h>

#include "base/stats.h"

/* Start with `{.allowed = ...}`. */
struct guard {
    double allowed;
    double step_s;
    struct window baseline_s;
    int remembered;

    struct tally slowdowns; /* under the present plan, each against the baseline of its day */
    struct window planned_s;
    struct tally streak_s; /* the latest spans, since `excess` was last zero */
    double excess;
};

/* What to plan for: enough below what is allowed that drift and the model's errors fit between. */
double guard_aim(double allowed);

/* From now on compares with the latest `steps` baseline steps, which take `step_s` each. */
void guard_rebase(struct guard *guard, long steps, double step_s);
void guard_watch_new_plan(struct guard *guard);

/* Returns whether this step says that the baseline has moved since the others. */
bool guard_see_baseline(struct guard *guard, double span_s);

/* Returns whether there is now cause to measure the baseline again and ask for a verdict. */
bool guard_see_planned(struct guard *guard, double span_s);

/* How much slower than the plan's steps one with this span is. */
double guard_extra(const struct guard *guard, double span_s);

/* What the plan's steps leave of the allowance, less what drift and chance could hide. */
double guard_unused(const struct guard *guard);

struct verdict {
    bool too_slow;
    double slowdown;
    long steps_owed; /* baseline steps that would bring the mean back within the allowance */
};

struct verdict guard_verdict(const struct guard *guard);
