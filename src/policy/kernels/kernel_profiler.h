/* Times a running job's kernels in place. It runs a few steps, a leg, at each setting. */
#pragma once

#include "base/names.h"
#include "plan/calibrate.h"
#include "policy/energy/clock_plan.h"
#include "policy/energy/step_stats.h"
#include "policy/kernels/region_schedule.h"

enum { CORE_LEGS = 4, MEMORY_LEGS = 2, TAKES = 3 };

enum {
    TOP_LEG = 0,                         /* and on down through the core clocks */
    SWITCH_LEG = CORE_LEGS,              /* at the lowest of them, with a rise inside one pass */
    MEMORY_LEG = SWITCH_LEG + 1,         /* and on down through the memory clocks */
    REST_LEG = MEMORY_LEG + MEMORY_LEGS, /* at the top again, while the last timings arrive */
    CONTRAST_LEG = REST_LEG + 1,         /* only kernels that hardly mind get the lowest clock */
    CLOSING_LEG = CONTRAST_LEG + 1,      /* at the top once more, so that drift cancels */
    LEGS = CLOSING_LEG + 1,
    TIMED_LEGS = REST_LEG,
};

struct kernel_profiler_leg {
    struct directive directive;
    int memory_mhz; /* 0 for unlocked */
    long steps, first_step;
    struct step_stats step_stats;
};

/* One kind of pass of one stage, as one of its microbatches shows it. */
struct part {
    int op;      /* in the graph; -1 if that has none of this kind */
    int repeats; /* in a step */
    int count;
    struct timed_launch *launches;
    int takes[TIMED_LEGS];
    double (*take_s)[TIMED_LEGS][TAKES]; /* of each launch */
    struct region_schedule *rise;        /* for the switch leg, in each rank's longest part */
    struct region_schedule *contrast;    /* for that leg, if the part has such kernels */
};

struct kernel_profiler {
    const struct graph *graph;
    const struct profile *profile;
    struct arena arena;
    struct names names;
    int top_memory_mhz;
    struct kernel_profiler_leg legs[LEGS];
    struct part *parts; /* PASS_COUNT for each stage */

    int leg;
    long ordered, last_step; /* how much of that leg, and the step that was ordered last */
};

struct kernel_profiler_terms {
    struct clocks memory; /* those that may be tried, from the top one */
    long metered_steps;   /* that the energy counter needs */
    int *last_id;         /* of orders and region schedules */
};

/* Close it even if this fails. The profile's clocks must not change meanwhile. */
bool kernel_profiler_open(struct kernel_profiler *kernel_profiler, const struct graph *graph,
                          const struct profile *profile, struct kernel_profiler_terms terms,
                          struct error *error);
void kernel_profiler_close(struct kernel_profiler *kernel_profiler);

/* Returns a coming step's leg, and whether its parts are timed; or NULL after the last. */
const struct kernel_profiler_leg *kernel_profiler_direct(struct kernel_profiler *kernel_profiler,
                                                         long step, bool *timed);

/* The leg that an order is of, or -1. */
int kernel_profiler_find_leg(const struct kernel_profiler *kernel_profiler, int order);

void kernel_profiler_take_step(struct kernel_profiler *kernel_profiler, const struct step *step);
bool kernel_profiler_take_timing(struct kernel_profiler *kernel_profiler,
                                 const struct timing *timing, struct error *error);

static inline bool kernel_profiler_is_over(const struct kernel_profiler *kernel_profiler, long step)
{
    return kernel_profiler->leg == LEGS && step >= kernel_profiler->last_step;
}

static inline int part_number(struct op op)
{
    return op.stage * PASS_COUNT + (int)op.pass;
}

/* What a rank's steps cost in one leg, less the mean of two others'; NAN if that is unknown. */
struct cost kernel_profiler_excess(const struct kernel_profiler *kernel_profiler, int rank, int leg,
                                   int before, int after);

/* The core clock that a part ran at in a leg. */
int part_core_mhz(const struct kernel_profiler *kernel_profiler, const struct part *part, int leg);

void part_sign(const struct part *part, struct signature *signature);

/* The median of a launch's takes, of which the leg must have some. */
double part_time_s(const struct part *part, int leg, int launch);
