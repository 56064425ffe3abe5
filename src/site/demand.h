/* How high a limit a GPU has use for, and what a job would make of less. */
#pragma once

#include "site/grant.h"

/* A zeroed demand has seen nothing. */
struct demand {
    int limit_w;
    double peak_w, seen_s, pressed_until_s;
};

void demand_observe(struct demand *demand, const struct node_gpu *gpu, double now_s);

enum { DEMAND_POINTS_MAX = JOB_POINTS_MAX + 2 };

/*
 * A job's throughput against the limit of each of its GPUs, from `least_w` to `demand_w`. It has
 * the job's own shape if that claims one, and otherwise an assumed one.
 */
struct power_curve demand_curve(const struct job_claims *claims, int least_w, int demand_w,
                                struct power_point points[static DEMAND_POINTS_MAX]);
