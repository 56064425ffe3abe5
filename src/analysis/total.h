/* All GPUs' power together, as its mean over each of many short, equal bins. */
#pragma once

#include "analysis/recording.h"
#include "base/arena.h"

/* An unbroken run of bins, during which the same GPUs all report. */
struct span {
    const double *power_w;
    long bins;
    double at_s; /* from the log's start; after a restart, time goes on from where it had got to */
    int gpus;
};

struct total {
    double bin_s;
    long span_count;
    struct span *spans;
    double covered_s; /* when any GPU reports */
    double partial_s; /* in spans that lack some GPUs */
};

/* An interval counts unless it steps back in time, or is longer than this. */
double track_gap_s(const struct track *track);

/* `interval_s` is the usual time between readings, and `shortest_s` the shortest of interest. */
bool total_build(const struct recording *recording, double interval_s, double shortest_s,
                 struct arena *arena, struct total *total, struct error *error);

/* The same in bins of a given length. The caller sees to it that they are not too many. */
bool total_build_in_bins(const struct recording *recording, double interval_s, double bin_s,
                         struct arena *arena, struct total *total, struct error *error);
