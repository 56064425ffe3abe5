/*
 * Follows region schedules. CUPTI's callbacks may not put anything into a stream, so a pass's clock
 * changes are timed from when the GPU passed its mark. The host launches ahead of the GPU, which
 * gives warning of a pass whose kernels differ from its schedule's. Such a pass gets the pipeline
 * plan's clock.
 */
#pragma once

#include "gpu/launch_log.h"
#include "policy/kernels/region_schedule.h"

/* A zeroed region executor knows no region schedules. */
struct region_executor {
    struct region_schedule *schedules[REGION_SCHEDULE_SLOTS]; /* by id, modulo the size */
    int scheduled, mismatched;

    const struct region_schedule *schedule; /* being followed, or NULL */
    struct launch_range unseen;
    int seen, changes_made;
    uint32_t fingerprint;
    double began_s;
};

void region_executor_add(struct region_executor *executor, const struct region_schedule *schedule);
void region_executor_close(struct region_executor *executor);

/* Does nothing for a region schedule that it does not know. */
void region_executor_begin(struct region_executor *executor, int id, struct launch_range launches,
                           double now_s);

/* `end` is where the pass's launches end, so far or for good. */
void region_executor_follow(struct region_executor *executor, const struct launch_log *log,
                            unsigned long end, double now_s);
void region_executor_end(struct region_executor *executor, const struct launch_log *log,
                         unsigned long end, double now_s);

/* Overrides `clocks` while one of the schedule's changes is in force. */
void region_executor_override(const struct region_executor *executor, double now_s,
                              struct clock_pair *clocks);

/* When the clocks are next to change; INFINITY if not in this pass. */
double region_executor_due_s(const struct region_executor *executor, double now_s);
