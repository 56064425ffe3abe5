/* How much power a site's GPUs and jobs can use, and how fast they run with less. */
#pragma once

#include "site/grant.h"

/* The highest power limit that a GPU can use, from its readings. It starts zeroed. */
struct demand {
    int limit_w;
    double peak_w, seen_s, limited_until_s;
};

void demand_observe(struct demand *demand, const struct node_gpu *gpu, double now_s);

enum { DEMAND_POINTS_MAX = JOB_POINTS_MAX + 2 };

/*
 * A job's throughput against the limit of each of its GPUs, from `least_w` to `demand_w`. It has
 * the job's own shape if that claims one, and otherwise an assumed one.
 */
struct power_curve demand_curve(const struct job_claims *claims, int least_w, int demand_w,
                                struct power_point points[static DEMAND_POINTS_MAX]);

/* How fast to expect a job's steps to be under a limit, as a share of their speed at `top_w`. */
double assumed_speed(double limit_w, double top_w);
