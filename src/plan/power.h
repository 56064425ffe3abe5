/* The total power of all ranks through a step that repeats, as a rolling mean. */
#pragma once

#include "plan/timeline.h"

/* Each operation draws its own mean power while it runs. */
struct power_trace {
    struct knot *knots; /* wherever the power changes */
    int count;
    struct cost step;
};

bool power_trace_create(const struct graph *graph, struct arena *arena, struct power_trace *trace,
                        struct error *error);

/* Traces the last run of `timeline`, which cost `step`. */
void power_trace_fill(struct power_trace *trace, const struct pipeline *pipeline,
                      const struct timeline *timeline, struct cost step);

/* The greatest mean power of any window. */
double power_trace_peak_w(const struct power_trace *trace, double window_s);

/* What a budget judges a plan by: its peak over `window_s`, or with 0 the step's mean. */
bool plan_power(const struct pipeline *pipeline, const int *core_mhz, double window_s,
                double *power_w, struct error *error);
