#include "plan/kernels/sequence.h"

#include <math.h>

#define REFERENCE_CLOCK 0.75 /* of the top one */

bool kernel_table_create(int kernels, const struct clock_pair *clocks, int settings,
                         struct arena *arena, struct kernel_table *table, struct error *error)
{
    size_t cells = (size_t)kernels * (size_t)settings;

    *table = (struct kernel_table){kernels, settings, CLONE(arena, clocks, settings),
                                   NEW(arena, struct cost, cells)};
    if (arena->failed)
        return fail_memory(error);
    for (size_t i = 0; i < cells; i++)
        table->costs[i] = (struct cost){INFINITY, INFINITY};
    return true;
}

int count_core_settings(const struct kernel_table *table)
{
    int count = 0;

    while (count < table->settings &&
           table->clocks[count].memory_mhz == table->clocks[TOP_SETTING].memory_mhz)
        count++;
    return count;
}

int count_changes(const struct sequence *sequence, const int *settings)
{
    int changes = settings[0] != settings[sequence->count - 1];

    for (int i = 1; i < sequence->count; i++)
        changes += settings[i] != settings[i - 1];
    return changes;
}

struct cost sequence_cost(const struct sequence *sequence, const int *settings)
{
    struct cost sum = {0};

    for (int i = 0; i < sequence->count; i++)
        sum = cost_add(sum, launch_costs(sequence, i)[settings[i]]);
    return cost_add(sum, switch_cost(sequence, count_changes(sequence, settings)));
}

struct cost sequence_cost_at(const struct sequence *sequence, int setting)
{
    struct cost sum = {0};

    for (int i = 0; i < sequence->count; i++)
        sum = cost_add(sum, launch_costs(sequence, i)[setting]);
    return sum;
}

bool sequence_coarsen(const struct sequence *sequence, const int *ends, int blocks,
                      struct arena *arena, struct sequence *coarse, struct error *error)
{
    struct kernel_table *table = NEW(arena, struct kernel_table, 1);
    int *kernels = NEW(arena, int, blocks);

    if (arena->failed)
        return fail_memory(error);
    if (!kernel_table_create(blocks, sequence->table->clocks, sequence->settings, arena, table,
                             error))
        return false;
    for (int block = 0, launch = 0; block < blocks; block++) {
        struct cost *sums = kernel_costs(table, block);
        kernels[block] = block;
        for (int s = 0; s < sequence->settings; s++)
            sums[s] = (struct cost){0};
        for (; launch < ends[block]; launch++)
            for (int s = 0; s < sequence->settings; s++)
                sums[s] = cost_add(sums[s], launch_costs(sequence, launch)[s]);
    }
    *coarse = *sequence;
    coarse->table = table;
    coarse->kernels = kernels;
    coarse->count = blocks;
    return true;
}

void spread_blocks(const int *ends, int blocks, const int *block_settings, int *settings)
{
    for (int block = 0, launch = 0; block < blocks; block++)
        for (; launch < ends[block]; launch++)
            settings[launch] = block_settings[block];
}

/* Between the top setting and the one nearest REFERENCE_CLOCK in which only that clock is lower. */
static double find_sensitivity(const struct kernel_table *table, const struct cost *costs,
                               bool of_memory)
{
    struct clock_pair top = table->clocks[TOP_SETTING];
    double nearest = INFINITY, sensitivity = NAN;

    for (int s = TOP_SETTING + 1; s < table->settings; s++) {
        double core = (double)table->clocks[s].core_mhz / top.core_mhz;
        double memory = (double)table->clocks[s].memory_mhz / top.memory_mhz;
        double moved = of_memory ? memory : core, kept = of_memory ? core : memory;

        if (kept != 1 || isinf(costs[s].time_s) || fabs(moved - REFERENCE_CLOCK) >= nearest)
            continue;
        nearest = fabs(moved - REFERENCE_CLOCK);
        sensitivity = (costs[s].time_s / costs[TOP_SETTING].time_s - 1) / (1 / moved - 1);
    }
    return sensitivity;
}

struct sensitivity kernel_sensitivity(const struct kernel_table *table, int kernel)
{
    const struct cost *costs = kernel_costs(table, kernel);

    return (struct sensitivity){find_sensitivity(table, costs, false),
                                find_sensitivity(table, costs, true)};
}
