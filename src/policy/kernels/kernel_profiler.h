/*
 * Times a running job's kernels in place. Each probe is a few steps at one setting of the clocks.
 */
#pragma once

#include "base/names.h"
#include "policy/job_model.h"
#include "policy/kernels/region_schedule.h"

enum { CORE_PROBES = 4, MEMORY_PROBES = 2, SAMPLES = 3 };

enum {
    TOP_PROBE = 0,                   /* and on down through the core clocks */
    SWITCH_PROBE = CORE_PROBES,      /* at the lowest of them, with a rise inside one pass */
    MEMORY_PROBE = SWITCH_PROBE + 1, /* and on down through the memory clocks */
    REST_PROBE = MEMORY_PROBE + MEMORY_PROBES, /* at the top again, while the last timings arrive */
    ACTIVITY_PROBE = REST_PROBE + 1,           /* only insensitive kernels get the lowest clock */
    CLOSING_PROBE = ACTIVITY_PROBE + 1,        /* at the top once more, so that drift cancels */
    KERNEL_PROBES = CLOSING_PROBE + 1,
    TIMED_PROBES = REST_PROBE,
};

struct kernel_probe {
    struct directive directive;
    int memory_mhz; /* 0 for unlocked */
    long steps, first_step;
    struct step_stats stats;
};

/* One kind of pass of one stage, timed on one of its microbatches. */
struct timed_pass {
    int op;      /* in the graph; -1 if that has none of this kind */
    int repeats; /* in a step */
    int count;
    struct timed_launch *launches;
    int samples[TIMED_PROBES];
    double (*sample_s)[TIMED_PROBES][SAMPLES]; /* of each launch */
    struct region_schedule *rise;      /* for the switch probe, in each rank's longest pass */
    struct region_schedule *selective; /* for the activity probe, if the pass has such kernels */
};

struct kernel_profiler {
    const struct graph *graph;
    const struct profile *profile;
    struct arena arena;
    struct names names;
    int top_memory_mhz;
    int *last_id; /* of orders and region schedules */
    struct kernel_probe probes[KERNEL_PROBES];
    struct timed_pass *passes; /* PASS_COUNT for each stage */

    double activity_switch_s; /* that the activity probe assumes; NAN until it is prepared */

    int probe;
    long ordered, last_step; /* that probe's steps so far, and the last step that was ordered */
};

/* Close it even if this fails. The profile's clocks must not change meanwhile. */
bool kernel_profiler_open(struct kernel_profiler *profiler, const struct job_model *model,
                          struct error *error);
void kernel_profiler_close(struct kernel_profiler *profiler);

/* Returns a coming step's probe, and whether its passes are timed; or NULL after the last. */
const struct kernel_probe *kernel_profiler_direct(struct kernel_profiler *profiler, long step,
                                                  bool *timed);

/* The probe that an order belongs to, or -1. */
int kernel_profiler_find_probe(const struct kernel_profiler *profiler, int order);

void kernel_profiler_take_step(struct kernel_profiler *profiler, const struct step *step);
bool kernel_profiler_take_timing(struct kernel_profiler *profiler, const struct timing *timing,
                                 struct error *error);

static inline bool kernel_profiler_is_over(const struct kernel_profiler *profiler, long step)
{
    return profiler->probe == KERNEL_PROBES && step >= profiler->last_step;
}

static inline int pass_number(struct op op)
{
    return op.stage * PASS_COUNT + (int)op.pass;
}

/* What a rank's steps cost in one probe, less the mean of two others; NAN if that is unknown. */
struct cost kernel_profiler_excess(const struct kernel_profiler *profiler, int rank, int probe,
                                   int before, int after);

/* The core clock that a pass ran at in a probe. */
int timed_pass_core_mhz(const struct kernel_profiler *profiler, const struct timed_pass *pass,
                        int probe);

void timed_pass_signature(const struct timed_pass *pass, struct signature *signature);

/* The median of a launch's samples, of which the probe must have some. */
double timed_pass_time_s(const struct timed_pass *pass, int probe, int launch);

/*
 * How long a clock change really takes to act, which the time of its call does not show. It is the
 * median over the ranks, or NAN if none saw its kernels speed up at one point within a pass.
 */
double kernel_profiler_switch_s(const struct kernel_profiler *profiler);
