/* What one part's kernels cost at any clocks, inferred from an audition and the job's profile. */
#pragma once

#include "policy/kernels/kernel_profiler.h"

/* Launches of one name and grid that take about as long. */
struct kernel_kind {
    const char *name;
    double leg_s[TIMED_LEGS];
    double sensitivity; /* to the core clock, from 0 to 1 */
};

struct costing {
    struct op op;
    int count; /* of launches; 0 if the part was not timed at every core clock */
    int *launches, kind_count;
    struct kernel_kind *kinds;

    int core_mhz[CORE_LEGS];
    int memories;                    /* the top one, and those that were tried with success */
    int memory_mhz[1 + MEMORY_LEGS]; /* the top one is 0 if the GPU does not name it */
    double relief_w[1 + MEMORY_LEGS];

    struct curve curve; /* the part's own, before any region schedule */
    double idle_w;
    double least_activity, active_s; /* see costing_weigh */
};

/* Weigh it before asking what anything costs. */
bool costing_infer(const struct kernel_profiler *kernel_profiler, const struct part *part,
                   bool with_memory, struct arena *arena, struct costing *costing,
                   struct error *error);

/*
 * Sets the share of the cores' power that a kernel is taken to draw if no core clock slows it, and
 * from that the part's work, in seconds at full power.
 */
void costing_weigh(struct costing *costing, double least_activity);

/* `memory` counts from the top clock. */
struct cost costing_at(const struct costing *costing, int kind, int core_mhz, int memory);

/* The part's launches, with a table of each clock of its curve at each memory clock. */
bool costing_tabulate(const struct costing *costing, struct arena *arena, struct sequence *sequence,
                      struct error *error);
