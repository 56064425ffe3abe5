/* Reads off what one GPU drew in stretches of time that follow one another. */
#pragma once

#include "analysis/recording.h"

/* What the log covers of a stretch of time, and what it says of that part. */
struct metered {
    double covered_s;
    double energy_j;
    double readings;  /* a reading that holds partly within the time counts in part */
    double judged_s;  /* for which the log says whether the power limit held the GPU back */
    double limited_s; /* for which it did */
};

struct gauge {
    struct walk walk;
    double origin_s, gap_s;
    double from_s, until_s; /* for which the walk's reading holds, after the origin */
};

/* Times will count from `origin_s`, by the log's clock. A NULL track covers nothing. */
struct gauge gauge_open(const struct track *track, double origin_s);
struct metered gauge_read(struct gauge *gauge, double from_s, double until_s);

void metered_add(struct metered *sum, struct metered more);

/* Unknown is not zero: these are NAN where the log says nothing. */
double metered_energy_j(struct metered metered);
double metered_limited_s(struct metered metered);
