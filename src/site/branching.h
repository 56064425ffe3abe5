/* The search for the best shares of the jobs within one limit. */
#pragma once

#include "site/ladder.h"

/* Where a job stands: at a rung of its ladder, or on the way to the next. */
struct stance {
    int rung;
    double power_w;
};

struct branching;

/* Returns NULL without memory. */
struct branching *branching_create(const struct fleet *fleet, const struct ladders *ladders,
                                   struct arena *arena);

/*
 * Improves the `stances` of a limit's jobs, which must fit `power_w` and the limits within, and
 * then still do. It stops after about so many `visits` to jobs and climbs, and returns the value
 * that no stances of those jobs can beat.
 */
double branching_improve(struct branching *search, int limit, double power_w, long visits,
                         struct stance *stances);
