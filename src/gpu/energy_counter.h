/*
 * Adds up a GPU's energy from its samples. It reads no clock and calls no driver.
 *
 * A GPU's own counter rises in steps, about every 100 ms and even when the GPU is idle. Whoever
 * reads it gets the same treatment of its faults, and decides only what to do about the state:
 *
 *   The GPU has no counter      Each power reading counts until the next sample.
 *   It cannot be read           Nothing is added. Its next value makes up for the missed ones.
 *   It falls, or rises faster   The rise is dropped, which leaves a gap and never a spike.
 *     than any GPU could        Counting goes on from the new value.
 *   It stands still             It is stuck once samples SENSOR_STALE_S apart have both found it
 *                               unchanged. If it moves again, the whole rise counts.
 *   The reader was stopped      The counter makes up for that time, and is never blamed for it.
 *                               Without a counter the time is a gap, since the power is too old.
 */
#pragma once

#include "gpu/sensors.h"

#define SENSOR_STALE_S 3

enum counter_state {
    COUNTER_FIRST, /* there was no earlier value to subtract */
    COUNTER_ROSE,
    COUNTER_UNCHANGED, /* as it is between two steps */
    COUNTER_STUCK,
    COUNTER_JUMPED, /* or was reset */
    COUNTER_UNREAD,
    COUNTER_ABSENT,
};

/* What one sample has shown. */
struct energy_update {
    enum counter_state state;
    double added_j;      /* to the total; NAN if nothing was added */
    bool is_gap;         /* some energy will never be counted */
    double integrated_j; /* since the previous sample, going by the power alone; or NAN */
};

/* By how much the GPU's counter has risen since the previous sample, or NAN if that is unknown. */
static inline double energy_update_rise_j(struct energy_update update)
{
    return update.state == COUNTER_ROSE        ? update.added_j
           : update.state == COUNTER_UNCHANGED ? 0
                                               : NAN;
}

struct energy_counter {
    double total_j; /* two totals can be subtracted only if they have the same `gaps` */
    long gaps;
    bool has_total; /* something has been added */

    double value_j, changed_s; /* the latest value of the GPU's counter, and when it appeared */
    double unchanged_s;        /* the first sample that found that value again, or NAN */
    double stepped_s;          /* when the GPU is estimated to have counted it */
    double step_s, steps;      /* the mean time between its steps, and of how many */
    struct gpu_sample latest;
    double power_valid_s; /* for how long a power reading may be integrated */
};

/* `period_s` is the usual time between samples. */
void energy_counter_init(struct energy_counter *counter, double period_s, double now_s);

/* The sample must have been read with SAMPLE_ENERGY. */
struct energy_update energy_counter_add(struct energy_counter *counter,
                                        const struct gpu_sample *sample);
