/*
 * Takes a tuned job on to regions of kernels, under `run --kernels`.
 *
 *   AWAITING_PLAN -> AUDITIONING -> AUDITIONED -> ARRANGED
 *                         ^                          |
 *                         +--------------------------+  the profile or the kernels have changed
 *
 * It borrows steps from the straggler control for an audition, writes the region schedules, and
 * credits their gains to the tuner's profile. The tuner then plans and guards as ever, knowing only
 * that some clocks have become cheaper. If that gains nothing, the region tuner has RETIRED.
 */
#pragma once

#include "policy/energy/straggler_control.h"
#include "policy/kernels/schedule_set.h"

enum arranging { RETIRED, AWAITING_PLAN, AUDITIONING, AUDITIONED, ARRANGED };

struct region_tuner {
    enum arranging stage;
    struct straggler_control *straggler_control;
    struct clocks memory;
    int profiles_learnt;
    double memory_switch_s;
    bool has_contrast;
    struct lags contrast_lags;
    struct kernel_profiler kernel_profiler;
    struct book book;
    int straying; /* steps in which most passes departed, less the others */
    int books_opened, books_abandoned;
    bool rationed;
    int interruptions; /* of auditions, by that */
};

/* Unless it is `wanted` it starts retired. `memory` has the clocks to use, or only the top one. */
void region_tuner_open(struct region_tuner *region_tuner,
                       struct straggler_control *straggler_control, bool wanted,
                       struct clocks memory);
void region_tuner_close(struct region_tuner *region_tuner);

/* Leaves the job to the coarser plan, and keeps the reason in its history. */
void region_tuner_retire(struct region_tuner *region_tuner, const char *reason);

/* Says whether a site's limit holds the job back. No audition runs while it does. */
void region_tuner_power_cap(struct region_tuner *region_tuner, bool rationed);

/* Takes a step of each replica, and passes on to the straggler control those that are not its own.
 */
bool region_tuner_observe(struct region_tuner *region_tuner, const struct step *steps,
                          struct region_stats region_stats, struct error *error);

/* What the region tuner makes of a coming step. */
struct arrangement {
    const struct kernel_profiler_leg
        *leg; /* NULL if the step is the straggler control's to direct */
    bool timed;
};

struct arrangement region_tuner_direct(struct region_tuner *region_tuner, long step);

/* Whether an operation is timed in such a step, and its region schedule under a directive, or NULL.
 */
bool region_tuner_times(const struct region_tuner *region_tuner, struct arrangement arrangement,
                        int op);
const struct region_schedule *
region_tuner_find_region_schedule(const struct region_tuner *region_tuner,
                                  struct arrangement arrangement, struct directive directive,
                                  int op);

/* An audition's steps are probes. The straggler control names the others. */
const char *region_tuner_name_order(const struct region_tuner *region_tuner, int order);
