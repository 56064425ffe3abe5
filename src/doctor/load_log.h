/*
 * What a GPU did under a load, and the figures that are read off it. One process adds to the log
 * while another reads it. Nothing here reads a clock or a GPU.
 */
#pragma once

#include <stdatomic.h>

#include "gpu/load.h"
#include "gpu/sensors.h"

enum { LOGGED_KERNELS_MAX = 1 << 18, LOGGED_SAMPLES_MAX = 1 << 15 };

/* A count is raised only once its item is whole. */
struct load_log {
    atomic_int kernel_count, sample_count;
    struct kernel_time kernels[LOGGED_KERNELS_MAX];
    struct gpu_sample samples[LOGGED_SAMPLES_MAX];
};

/* When a kernel ended, by the host's clock. */
double load_log_ended_s(const struct load_log *log, int kernel);

/* Medians of the latest few. The first is NAN unless nearly all of those are of this kind. */
double load_log_kernel_s(const struct load_log *log, enum load_kind kind);
double load_log_level(const struct load_log *log, unsigned sensor);

struct speed_change {
    double at_s;   /* from when kernels have run at their present speed; NAN if it is not new */
    double held_s; /* since then; 0 if they have yet to settle */
};

/* Looks among the kernels from `first` on, before which a kernel took `before_s`. */
struct speed_change load_log_find_change(const struct load_log *log, int first, enum load_kind kind,
                                         double before_s);

/* Each of the rest looks at a range of time, and gives NAN if that shows too little. */
struct time_range {
    double from_s, to_s;
};

/* The time between samples, which limits the precision of the others. */
double load_log_interval_s(const struct load_log *log, struct time_range range);

/* The time between a sensor's updates. `sensor` is a SAMPLE_ bit, as it is for the level. */
double load_log_period_s(const struct load_log *log, unsigned sensor, struct time_range range);

/* How long the power reading takes to get half way through a step at the range's start. */
double load_log_lag_s(const struct load_log *log, struct time_range range);

/* The counter's rise over the integral of the power readings. */
double load_log_counter_ratio(const struct load_log *log, struct time_range range);
