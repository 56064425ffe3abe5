/* Splits a site's budget between its jobs, for the most throughput. */
#pragma once

#include "site/allocation/fleet.h"

struct allocation {
    double *power_w;   /* by job */
    double *loads_w;   /* by limit */
    double throughput; /* the mean over GPUs of each job's throughput relative to its best */
    double weighted;   /* the weighted mean, which is what is maximised */
    double bound;      /* an upper bound on the weighted mean */
};

static inline void allocation_set(const struct fleet *fleet, int job, double power_w,
                                  struct allocation *allocation)
{
    fleet_add_load(fleet, job, power_w - allocation->power_w[job], allocation->loads_w);
    allocation->power_w[job] = power_w;
}

/*
 * The work is bounded, so this can run every second, and the result is deterministic. It refuses a
 * fleet whose jobs' lowest powers do not fit; shortfall_find says what to pause then.
 */
bool fleet_allocate(const struct fleet *fleet, struct arena *arena, struct allocation *allocation,
                    struct error *error);

/* The baseline: the same power limit for every GPU, except where a floor or a full rack forbids. */
bool fleet_limit_equally(const struct fleet *fleet, struct arena *arena,
                         struct allocation *allocation, struct error *error);
