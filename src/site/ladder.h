/*
 * Jobs' curves as the allocator climbs them. A job's ladder starts at its floor, ends at its best
 * point, and is level wherever the curve dips. Its values are shares of the whole fleet's worth.
 */
#pragma once

#include "site/fleet.h"

/* Rungs from `low` to `high`, both included. */
struct reach {
    int low, high;
};

struct rung {
    double power_w, value;
    struct reach concave; /* the longest concave reach that holds this rung and the next */
};

/* A straight way up from one rung to another. */
struct climb {
    double slope;
    int job;
    struct reach reach;
};

struct climbs {
    struct climb *items; /* the steepest first */
    int count;
};

struct ladders {
    struct rung *rungs; /* of one job after another */
    int rung_count;
    struct reach *whole; /* by job */

    /* By limit, for the jobs that it holds. */
    struct members *members;
    struct climbs *hulls; /* along their upper hulls */
    struct climbs *steps; /* from each rung to the next */
};

/* Returns false without memory. */
bool ladders_build(const struct fleet *fleet, struct arena *arena, struct ladders *ladders);

/* Adds the climbs along the upper hull of part of a job's ladder, and leaves them unsorted. */
void climbs_add_hull(struct climbs *climbs, const struct rung *rungs, int job, struct reach reach);
void climbs_sort(struct climbs *climbs);
