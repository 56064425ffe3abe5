/* What a rank is told so that it can choose its own clocks in a step, and arrive with the last. */
#pragma once

#include "policy/energy/size_curve.h"

enum { MICROBATCHES_MAX = 128, BALANCED_OPS_MAX = 2 * MICROBATCHES_MAX + 1, RESPONSE_KNOTS = 5 };

#define LONG_CALL 2 /* times the usual one, as one call in twenty is */

/* Where ranks wait for each other: nowhere near an operation, inside it, or as the next begins. */
enum op_wait { NO_WAIT, WAITS_INSIDE, WAITS_AFTER };

/*
 * The time that a lower clock adds to a pass, as a share. Its knots are evenly spaced in 1/clock.
 */
struct clock_response {
    int top_mhz, low_mhz; /* of the GPU as found, and the lowest that is worth using */
    double forward[RESPONSE_KNOTS], backward[RESPONSE_KNOTS];
};

static inline double response_knot_mhz(const struct clock_response *response, int knot)
{
    double widest = (double)response->top_mhz / response->low_mhz - 1;

    return response->top_mhz / (1 + widest * knot / (RESPONSE_KNOTS - 1));
}

/* Reads either list of knots. A clock of 0 is the GPU as found. */
static inline double response_at(const struct clock_response *response, const double *knots,
                                 int core_mhz)
{
    double top_mhz = response->top_mhz, widest = top_mhz / response->low_mhz - 1;
    double at = core_mhz ? greater(top_mhz / core_mhz - 1, 0) / widest * (RESPONSE_KNOTS - 1) : 0;
    int left = (int)lesser(at, RESPONSE_KNOTS - 2);

    return knots[left] + (at - left) * (knots[left + 1] - knots[left]);
}

/* Zeroed terms ask for no balancing. */
struct balance_terms {
    struct clock_response response;
    struct size_curves sizes;
    double margin;   /* by which a slowed rank aims to be early, in deviations of its arrival */
    double stretch;  /* and the share of its spare time that it leaves besides */
    double switch_s; /* from asking for a clock until it acts */
    double call_s;   /* for how much of that no other can be asked for */
    double lead_s;   /* by how much that may be off */
};
