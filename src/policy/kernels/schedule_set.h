/*
 * A job's region schedules: one for each clock of each kind of pass, where regions use less energy
 * than that clock.
 */
#pragma once

#include "policy/kernels/pass_model.h"

/* A pass's entries, one for each point of its curve. */
struct pass_schedules {
    struct pass_model model;
    struct schedule_entry {
        struct region_schedule *schedule; /* may be NULL */
        double gain_j;
    } *entries;
};

/* A zeroed set is empty. */
struct schedule_set {
    struct kernel_profiler *profiler;
    int count;
    struct pass_schedules *passes; /* by pass_number */
};

/* Infers each pass's costs. The set uses the profiler's memory, and lasts no longer than it. */
bool schedule_set_open(struct schedule_set *set, struct kernel_profiler *profiler, bool with_memory,
                       struct error *error);

bool schedule_set_build(struct schedule_set *set, struct switch_times switch_times,
                        struct error *error);

/* Writes the set's energies into a profile. */
void schedule_set_price(const struct schedule_set *set, struct profile *profile,
                        bool with_schedules);

/* The region schedule that replaces an operation's clock, or NULL. */
const struct region_schedule *schedule_set_find(const struct schedule_set *set, struct op op,
                                                int core_mhz);

/*
 * The activity is the share of the cores' power that is drawn by kernels which a lower core clock
 * does not slow. It decides what regions can save, and steps at one clock cannot show it. So one
 * probe lowers the clock for only those kernels.
 */

/* Gives the timed passes their region schedules for that probe. */
bool activity_probe_prepare(struct kernel_profiler *profiler, double switch_s, struct error *error);

/* Apportions energy by what that probe measured. */
bool activity_probe_apply(struct schedule_set *set, struct error *error);
