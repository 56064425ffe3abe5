/* Splits a site's budget between its jobs, for the most throughput. */
#pragma once

#include "site/fleet.h"

struct allocation {
    double *power_w;   /* by job */
    double *loads_w;   /* by limit */
    double throughput; /* the mean over GPUs of what each job keeps of its best */
    double weighted;   /* the same by weight, which is what is maximised */
    double bound;      /* that no shares can beat, by weight */
};

/*
 * Its work is bounded, so it can run every second, and it gives the same answer each time.
 * Both refuse a fleet whose jobs' least powers do not fit; see shortfall.h for what to do then.
 */
bool fleet_allocate(const struct fleet *fleet, struct arena *arena, struct allocation *allocation,
                    struct error *error);

/* For comparison: one power limit for every GPU, but where a floor or a full rack forbids it. */
bool fleet_limit_equally(const struct fleet *fleet, struct arena *arena,
                         struct allocation *allocation, struct error *error);
