/* Sorts out the steps that say nothing about clocks: warm-up, checkpoints and evaluation. */
#pragma once

#include "base/stats.h"
#include "policy/energy/step.h"

/* A zeroed outlier filter has seen nothing. */
struct outlier_filter {
    long seen;
    struct window unexplained_s;
    bool last_passed, disturbed;
};

/*
 * Takes every step in turn. `clock_share` is the first operation's clock over the baseline's, and
 * `scratch_s` has room for each of the graph's operations.
 */
bool outlier_filter_passes(struct outlier_filter *outlier_filter, const struct graph *graph,
                           const struct step *step, double clock_share, double *scratch_s);
