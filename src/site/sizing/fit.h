/*
 * How many whole jobs of a mix fit a budget. The mix is repeated as often as it fits. Further jobs
 * then join in its proportions, each counted at its own need, until one does not fit.
 */
#pragma once

#include "site/sizing/mix.h"

struct mix_needs {
    const double *job_w; /* what one copy of each trace needs */

    /* Jobs that smooth each other need less than the sum of those. Both are zero if they do not. */
    double mix_w;      /* for the mix as it is listed */
    double repeated_w; /* for each of two or more such mixes */
};

struct fit {
    double gpus, jobs, power_w;
    double *copies; /* by trace */
    int smallest;   /* the trace that needs the least */
};

/* `copies` is NULL if there is no memory. */
struct fit fit_jobs(const struct mix *mix, struct mix_needs needs, double budget_w,
                    struct arena *arena);
