/*
 * Spends what a loop's plan leaves of the allowed slowdown. Clocks come in steps of about 1% and a
 * profile is never exact, so a plan falls short. A share of the steps then run under a bolder one,
 * and that share goes by what both are measured to take.
 */
#pragma once

#include "base/stats.h"
#include "policy/energy/clock_plan.h"

/* A zeroed trim never asks for a step. */
struct trim {
    struct clock_plan clock_plan;
    double predicted_extra; /* slowdown, over the plan's */
    struct tally extra;     /* the same, measured */
    double credit;          /* in steps */
};

/* Lays the bolder course if it would save more than `plan`, and then takes the next order id. */
bool trim_lay(struct trim *trim, const struct pipeline *pipeline, const struct plan *plan,
              double allowed, int *last_order, struct arena *arena, struct error *error);

/* Whether the next step should be a bolder one, if the plan leaves `unused` of the slowdown. */
bool trim_is_due(struct trim *trim, double unused);
