/*
 * Branch and bound for the best shares of the jobs within one limit. It works on value curves: a
 * job's value curve runs from its floor to its best point, and is flat wherever its throughput
 * curve dips. A value is weighted throughput, as a share of the whole fleet's best.
 */
#pragma once

#include "site/allocation/fleet.h"

/* The vertices from `low` to `high`, both included. */
struct range {
    int low, high;
};

struct vertex {
    double power_w, value;
    struct range concave; /* the longest concave range that holds this vertex and the next */
};

/* A straight line from one vertex to a later one. */
struct segment {
    double slope;
    int job;
    struct range range;
};

struct segments {
    struct segment *items; /* the steepest first */
    int count;
};

struct value_curves {
    struct vertex *vertices; /* of all jobs, one job after another */
    int vertex_count;
    struct range *whole; /* by job */

    /* By limit, for the jobs that it holds. */
    struct job_set *members;
    struct segments *hulls; /* along their upper hulls */
    struct segments *steps; /* from each vertex to the next */
};

/* Returns false if memory runs out. */
bool value_curves_build(const struct fleet *fleet, struct arena *arena,
                        struct value_curves *curves);

/* A job's power: at a vertex of its value curve, or between that vertex and the next. */
struct position {
    int vertex;
    double power_w;
};

struct branching;

/* Returns NULL if memory runs out. */
struct branching *branching_create(const struct fleet *fleet, const struct value_curves *curves,
                                   struct arena *arena);

/*
 * Improves the `positions` of a limit's jobs, which fit `power_w` and the inner limits both before
 * and after. It stops after about `visits` visits to jobs and segments, and returns an upper bound
 * on the jobs' value.
 */
double branching_improve(struct branching *search, int limit, double power_w, long visits,
                         struct position *positions);
