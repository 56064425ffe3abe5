/* What clocks for kernels are worth to the simulated GPT-3-like step, as changes get slower. */
#include <stdio.h>

#include "plan/files/schedule_file.h"
#include "plan/kernels/nested_plan.h"
#include "support/tabled_transformer.h"

enum { STAGES = 4, MICROBATCHES = 8 };

#define SLOWDOWN 0.006

static double percent_saved(struct cost baseline, double energy_j)
{
    return greater(100 * (1 - energy_j / baseline.energy_j), 0);
}

static bool show(double switch_s, struct error *error)
{
    SCRATCH(arena);
    struct transformer alone, staged;
    struct kernel_plans both, core;
    struct graph graph;
    struct nested_plan nested_plan;

    if (!transformer_build(1, &arena, &alone, error) ||
        !transformer_build(STAGES, &arena, &staged, error) ||
        !schedule_load((struct schedule_choice){0}, STAGES, MICROBATCHES, &arena, &graph, error))
        return false;
    alone.sequence.switch_s = staged.sequence.switch_s = switch_s;
    if (!plan_granularities(&alone.sequence, alone.passes, SLOWDOWN, &arena, &both, error) ||
        !plan_nested(&staged.sequence, staged.passes, &graph, SLOWDOWN, &arena, &nested_plan,
                     error))
        return false;
    alone.sequence.settings = count_core_settings(&alone.table);
    if (!plan_granularities(&alone.sequence, alone.passes, SLOWDOWN, &arena, &core, error))
        return false;

    printf("  %5g ms", 1e3 * switch_s);
    for (enum granularity granularity = ONE_CLOCK; granularity <= BY_REGION; granularity++)
        printf(" %8.2f%%", percent_saved(both.baseline, both.plans[granularity].cost.energy_j));
    printf(" %8.2f%% %8.2f%%    %8.2f%% %8.2f%%\n",
           percent_saved(both.baseline, both.plans[BY_REGION].lower_bound_j),
           percent_saved(core.baseline, core.plans[BY_REGION].cost.energy_j),
           percent_saved(nested_plan.baseline, nested_plan.by_pass.energy_j),
           percent_saved(nested_plan.baseline, nested_plan.by_region.energy_j));
    return true;
}

int main(void)
{
    static const double switch_times_s[] = {0, 1e-4, 1e-3, 5e-3, 20e-3};
    struct error error;

    printf("Energy saved within %g%% more time, predicted from simulated kernels\n",
           100 * SLOWDOWN);
    printf("  %8s %49s    %d stages by %d microbatches\n", "", "one GPU", STAGES, MICROBATCHES);
    printf("    change one clock   by pass by region     bound core only      by pass by region\n");
    for (int i = 0; i < COUNT_OF(switch_times_s); i++)
        if (!show(switch_times_s[i], &error))
            return fprintf(stderr, "%s\n", error.text), 1;
    return 0;
}
