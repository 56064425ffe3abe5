/*
 * In the switch leg a pass starts at the lowest clock, and asks for the top one at a known time.
 * Each launch's time at both clocks is known from the other legs, so the time at which the change
 * acted is the one that best explains what they took.
 */
#include "policy/kernels/lag.h"

#include <math.h>

#define SHORTEST_LAG_S 5e-5
#define RESOLUTION 1.04
#define LEAST_SLOWING 0.03    /* of the pass, at the lowest clock */
#define MOST_UNEXPLAINED 0.25 /* of the worst explanation's error */

struct witness {
    double seen_s, slow_s, fast_s;
};

static double error_of(const struct witness *witnesses, int count, double acts_s)
{
    double error = 0, start_s = 0;

    for (const struct witness *witness = witnesses; witness < witnesses + count; witness++) {
        double slow = clamp((acts_s - start_s) / witness->slow_s, 0, 1);

        error += square(slow * witness->slow_s + (1 - slow) * witness->fast_s - witness->seen_s);
        start_s += witness->seen_s;
    }
    return error;
}

static double fit_lag(const struct witness *witnesses, int count, double asked_s, double pass_s)
{
    double never = error_of(witnesses, count, INFINITY), lag_s = SHORTEST_LAG_S;
    double least = MOST_UNEXPLAINED * never, best_s = NAN;

    while (asked_s + lag_s < pass_s) {
        double error = error_of(witnesses, count, asked_s + lag_s);

        if (error < least) {
            least = error;
            best_s = lag_s;
        }
        lag_s *= RESOLUTION;
    }
    return best_s;
}

static double find_lag(const struct part *part)
{
    SCRATCH(scratch);
    struct witness *witnesses = NEW(&scratch, struct witness, part->count), sum = {0};

    if (!witnesses || !part->takes[TOP_LEG] || !part->takes[CORE_LEGS - 1] ||
        !part->takes[SWITCH_LEG])
        return NAN;
    for (int i = 0; i < part->count; i++) {
        witnesses[i] =
            (struct witness){part_time_s(part, SWITCH_LEG, i), part_time_s(part, CORE_LEGS - 1, i),
                             part_time_s(part, TOP_LEG, i)};
        sum.seen_s += witnesses[i].seen_s;
        sum.slow_s += witnesses[i].slow_s;
        sum.fast_s += witnesses[i].fast_s;
    }
    /* A change that comes too late for its pass leaves only noise to explain. */
    if (sum.slow_s - sum.seen_s < LEAST_SLOWING * sum.fast_s)
        return NAN;
    return fit_lag(witnesses, part->count, part->rise->cues->at_s, sum.seen_s);
}

double kernel_profiler_lag_s(const struct kernel_profiler *kernel_profiler)
{
    struct window lags_s = {0};

    for (int i = 0; i < kernel_profiler->graph->stages * PASS_COUNT; i++) {
        double lag_s = kernel_profiler->parts[i].rise ? find_lag(&kernel_profiler->parts[i]) : NAN;
        if (!isnan(lag_s))
            window_add(&lags_s, lag_s);
    }
    return window_median(&lags_s, WINDOW_SIZE);
}
