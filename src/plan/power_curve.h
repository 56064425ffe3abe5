/* A job's throughput against its power: the curve that it hands to its site. */
#pragma once

#include "plan/timeline.h"

struct power_point {
    double power_w; /* of all the job's GPUs */
    double throughput;
};

/* Linear between points, and flat past the last. Power rises strictly; throughput need not. */
struct power_curve {
    struct power_point *points;
    int count;
};

/* The first point with the most throughput. */
struct power_point power_curve_best(const struct power_curve *curve);

double power_curve_at(const struct power_curve *curve, double power_w);

/* The least power that gives the most throughput that there is at `most_w` or less. */
double power_curve_useful_w(const struct power_curve *curve, double most_w);

/* The least power that gives this throughput, or the best point's if none does. */
double power_curve_power_for(const struct power_curve *curve, double throughput);

/* Makes a curve of points in any order, by keeping those that no other beats. */
void power_curve_keep_pareto(struct power_curve *curve);

/* Predicts steps a second, from the top clock through the planner's frontier to the lowest. */
bool power_curve_of_pipeline(const struct pipeline *pipeline, struct arena *arena,
                             struct power_curve *curve, struct error *error);
