/*
 * What a GPU did under a load, and the figures that are read off it. One process adds to a tape
 * while another reads it. Nothing here reads a clock or a GPU.
 */
#pragma once

#include <stdatomic.h>

#include "gpu/load.h"
#include "gpu/sensors.h"

enum { STRIDES_MAX = 1 << 18, GLANCES_MAX = 1 << 15 };

/* A count is raised only once its item is whole. */
struct tape {
    atomic_int stride_count, glance_count;
    struct stride strides[STRIDES_MAX];
    struct gpu_sample glances[GLANCES_MAX];
};

/* When a stride ended, by the host's clock. */
double tape_ended_s(const struct tape *tape, int stride);

/* Medians of the latest few. The first is NAN unless nearly all of those are of this kind. */
double tape_kernel_s(const struct tape *tape, enum load_kind kind);
double tape_level(const struct tape *tape, unsigned sensor);

struct shift {
    double at_s;   /* from when kernels have run at their present pace; NAN if that is no new one */
    double held_s; /* since then; 0 if they have yet to settle */
};

/* Looks among the strides from `first` on, before which a kernel took `before_s`. */
struct shift tape_find_shift(const struct tape *tape, int first, enum load_kind kind,
                             double before_s);

/* Each of the rest looks at a spell of time, and gives NAN if that shows too little. */
struct spell {
    double from_s, to_s;
};

/* Between glances, which is as finely as the others can tell. */
double tape_interval_s(const struct tape *tape, struct spell spell);

/* Between a sensor's updates. */
double tape_period_s(const struct tape *tape, unsigned sensor, struct spell spell);

/* Until the power reading is half way through a step that truly came at the spell's start. */
double tape_lag_s(const struct tape *tape, struct spell spell);

/* The counter's rise over the integral of the power readings. */
double tape_counter_ratio(const struct tape *tape, struct spell spell);
