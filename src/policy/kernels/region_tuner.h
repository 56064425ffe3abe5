/*
 * Finds clocks for regions of kernels within passes, under `run --kernels`.
 *
 *   WAITING -> TIMING -> TIMED -> IN_USE
 *      ^                             |
 *      +-----------------------------+  the profile or the kernels have changed
 *
 * Once the job has a plan, it times the kernels and builds region schedules. It then prices the
 * profile with what those save, so that the next plan uses them. If they save nothing, it is OFF.
 */
#pragma once

#include "policy/kernels/schedule_set.h"

struct region_tuner {
    const struct job_model *model;
    struct region_state *state;
    struct region_history *history;

    int profiles_learnt; /* when the kernels were last timed */
    struct kernel_profiler profiler;
    struct schedule_set set;
    double memory_switch_s;

    int mismatches; /* steps in which most passes did not match their schedules, less the others */
    int sets_dropped;
    bool capped;
    int interruptions; /* of the timing, by a cap */
};

void region_tuner_open(struct region_tuner *regions, const struct job_model *model,
                       struct region_state *state, struct region_history *history);
void region_tuner_close(struct region_tuner *regions);

/* Turns regions off. Returns whether the profile is priced with them, and needs pricing again. */
bool region_tuner_stop(struct region_tuner *regions);

/* Says whether a power cap holds the job back. No kernels are timed while it does. */
void region_tuner_set_capped(struct region_tuner *regions, bool capped);

/* Takes a step of each replica. Returns whether it was one of those in which kernels are timed. */
bool region_tuner_observe(struct region_tuner *regions, const struct step *steps,
                          struct region_stats stats);
bool region_tuner_take_timing(struct region_tuner *regions, const struct timing *timing,
                              struct error *error);

/* After either of the last two, the profile needs pricing again. */
enum region_change { NO_REGION_CHANGE, KERNELS_TIMED, KERNELS_CHANGED };

/* Call after each step, once the model is up to date. */
bool region_tuner_advance(struct region_tuner *regions, long step, enum region_change *change,
                          struct error *error);

/* Builds the schedules of kernels that are TIMED. Regions are then IN_USE or OFF. */
bool region_tuner_build(struct region_tuner *regions, struct error *error);

/* Copies the model's profile, with energies from the kernels' costs and any schedules in use. */
bool region_tuner_price(const struct region_tuner *regions, struct arena *arena,
                        struct profile *priced, struct error *error);

/* Records how many clock changes the schedules make under the model's plan. */
void region_tuner_count_changes(struct region_tuner *regions);

struct timing_step {
    const struct kernel_probe *probe; /* NULL unless the region tuner wants the step */
    bool timed;
};

struct timing_step region_tuner_direct(struct region_tuner *regions, long step);

/* Whether an operation is timed in such a step, and its schedule at these clocks, or NULL. */
bool region_tuner_times(const struct region_tuner *regions, struct timing_step step, int op);
const struct region_schedule *region_tuner_find_schedule(const struct region_tuner *regions,
                                                         struct timing_step step,
                                                         struct directive directive, int op);

/* Whether an order is one of those that time kernels. */
bool region_tuner_gave(const struct region_tuner *regions, int order);
