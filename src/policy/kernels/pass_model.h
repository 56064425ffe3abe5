/*
 * What a pass costs in time and energy: kernel by kernel at any clocks, and as a whole under a
 * region schedule. It is inferred from the kernels' measured times and the job's profile.
 */
#pragma once

#include "policy/kernels/kernel_profiler.h"

/* Launches of one name and grid that take about as long. */
struct kernel_kind {
    const char *name;
    int launches;
    double probe_s[TIMED_PROBES];
    double sensitivity; /* to the core clock, from 0 to 1 */
};

struct pass_model {
    struct op op;
    int count; /* of launches; 0 if the pass was not timed at every core clock */
    int *launches, kind_count;
    struct kernel_kind *kinds;

    int core_mhz[CORE_PROBES];
    int memories;                      /* the top one, and those that were tried with success */
    int memory_mhz[1 + MEMORY_PROBES]; /* the top one is 0 if the GPU does not name it */
    double memory_saving_w[1 + MEMORY_PROBES];

    struct curve curve; /* the pass's own, without region schedules */
    double idle_w;
    double least_activity, active_s; /* see pass_model_set_activity */
};

/* Set its activity before asking what anything costs. */
bool pass_model_infer(const struct kernel_profiler *profiler, const struct timed_pass *pass,
                      bool with_memory, struct arena *arena, struct pass_model *model,
                      struct error *error);

/*
 * Sets the share of the cores' power that a kernel is taken to draw if no core clock slows it. From
 * that follows the pass's work, in seconds at full power.
 */
void pass_model_set_activity(struct pass_model *model, double least_activity);

/* `memory` counts from the top clock. */
struct cost pass_model_cost(const struct pass_model *model, int kind, int core_mhz, int memory);

/* The pass's launches, with a table of each clock of its curve at each memory clock. */
bool pass_model_tabulate(const struct pass_model *model, struct arena *arena,
                         struct sequence *sequence, struct error *error);

/*
 * Under a region schedule a clock change stalls nothing, unlike in a sequence's own costs: the GPU
 * runs at the old clocks until the change acts.
 */

/* From asking for a clock until it acts, at the median. */
struct switch_times {
    double core_s, memory_s;
};

struct setting_request {
    double at_s;
    int setting;
};

/*
 * The mean cost, over slow and quick changes, of a pass that follows another like it. The table
 * must have every core clock at each memory clock. The last request is for the starting setting.
 */
struct cost pass_model_simulate(const struct sequence *sequence, struct switch_times switch_times,
                                const struct setting_request *requests, int count);
