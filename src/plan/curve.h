/* Time against energy: the choice that Wattshed makes at every scale. */
#pragma once

#include <stdbool.h>

struct point {
    double time_s;
    double energy_j;
    int core_mhz; /* the clock that gives this point, where one clock does */
};

struct curve {
    struct point *points;
    int count;
};

/* Puts the highest clock first. */
void curve_sort_by_clock(struct curve *curve);

/*
 * The point at any clock, on a curve sorted by clock. Between points, time and energy are linear
 * in 1/clock. Above the top clock nothing changes. Below the lowest, power stays the same and time
 * grows as 1/clock, which is the worst that a slower clock can do.
 */
struct point curve_at_clock(const struct curve *curve, int core_mhz);

/* Whether a curve that is sorted by clock has a point of its own at this one. */
bool curve_has_clock(const struct curve *curve, int core_mhz);

/* Keeps the points that no other beats in both time and energy, fastest first. */
void curve_keep_pareto(struct curve *curve);

/* Of a Pareto curve, keeps the corners of the lower convex hull. */
void curve_keep_hull(struct curve *curve);
