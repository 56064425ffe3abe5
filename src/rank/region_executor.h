/*
 * Plays region schedules. CUPTI's callbacks may not put anything into a stream, so a pass's cues
 * are timed from when the GPU passed its mark. The host launches ahead of the GPU, which gives
 * warning of a pass that departs from its region schedule. That pass is left to the pipeline plan's
 * clock.
 */
#pragma once

#include "gpu/launch_log.h"
#include "policy/kernels/region_schedule.h"

/* A zeroed region executor knows no region schedules. */
struct region_executor {
    struct region_schedule *region_schedules[REGION_SCHEDULE_SLOTS]; /* by id, counting round */
    int played, departed;

    const struct region_schedule *region_schedule; /* being played, or NULL */
    struct launch_range unheard;
    int heard, cues_given;
    uint32_t fingerprint;
    double began_s;
};

void region_executor_learn(struct region_executor *region_executor,
                           const struct region_schedule *region_schedule);
void region_executor_close(struct region_executor *region_executor);

/* Does nothing for a region schedule that it does not know. */
void region_executor_begin(struct region_executor *region_executor, int id,
                           struct launch_range launch_range, double now_s);

/* `end` is where the pass's launches end, so far or for good. */
void region_executor_follow(struct region_executor *region_executor, const struct launch_log *log,
                            unsigned long end, double now_s);
void region_executor_end(struct region_executor *region_executor, const struct launch_log *log,
                         unsigned long end, double now_s);

/* Overrides `clocks` while a cue is in force. */
void region_executor_wish(const struct region_executor *region_executor, double now_s,
                          struct clock_pair *clocks);

/* When the clocks are next to change; INFINITY if not in this pass. */
double region_executor_due_s(const struct region_executor *region_executor, double now_s);
