/* What kernels cost at each setting of the clocks, and the order in which a step launches them. */
#pragma once

#include "plan/timeline.h"

enum { CLOCK_PAIRS_MAX = 1024, LAUNCHES_MAX = 1 << 24, TOP_SETTING = 0 };

struct clock_pair {
    int core_mhz, memory_mhz;
};

struct kernel_table {
    int kernels, settings;
    struct clock_pair *clocks; /* the highest memory clock first, and within it the highest core */
    struct cost *costs;        /* a row for each kernel; both are INFINITY where it has none */
};

/* Every cost starts as missing. */
bool kernel_table_create(int kernels, const struct clock_pair *clocks, int settings,
                         struct arena *arena, struct kernel_table *table, struct error *error);

static inline struct cost *kernel_costs(const struct kernel_table *table, int kernel)
{
    return &table->costs[(size_t)kernel * (size_t)table->settings];
}

/* How many of the first settings have the top memory clock. */
int count_core_settings(const struct kernel_table *table);

/* A step's launches, which repeat. Every kernel among them has a cost at TOP_SETTING. */
struct sequence {
    const struct kernel_table *table;
    int settings; /* only this many of the table's settings may be used */
    const int *kernels;
    int count;

    double switch_s; /* each change of setting stalls the GPU for this long, at idle power */
    double idle_w;
};

static inline const struct cost *launch_costs(const struct sequence *sequence, int launch)
{
    return kernel_costs(sequence->table, sequence->kernels[launch]);
}

static inline struct cost cost_add(struct cost a, struct cost b)
{
    return (struct cost){a.time_s + b.time_s, a.energy_j + b.energy_j};
}

static inline struct cost switch_cost(const struct sequence *sequence, int changes)
{
    return (struct cost){changes * sequence->switch_s,
                         changes * sequence->switch_s * sequence->idle_w};
}

/* These take a setting for each launch, and count the change from the last to the first. */
int count_changes(const struct sequence *sequence, const int *settings);
struct cost sequence_cost(const struct sequence *sequence, const int *settings);

struct cost sequence_cost_at(const struct sequence *sequence, int setting);

/* The sequence with each block as one kernel. Blocks end before the launches in `ends`. */
bool sequence_coarsen(const struct sequence *sequence, const int *ends, int blocks,
                      struct arena *arena, struct sequence *coarse, struct error *error);

/* Gives each launch its block's setting. */
void spread_blocks(const int *ends, int blocks, const int *block_settings, int *settings);

/* How a kernel's time grows as a clock falls: 1 is in proportion, 0 not at all, NAN unknown. */
struct sensitivity {
    double core, memory;
};

struct sensitivity kernel_sensitivity(const struct kernel_table *table, int kernel);
