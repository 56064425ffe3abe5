#include "support/tabled_transformer.h"

#include <string.h>

#include "sim/models.h"
#include "sim/transformer.h"

enum { TABLE_SEQUENCES = 8, TABLE_STEP_MHZ = 75, KERNELS_MAX = 48 };

/* Returns the kernel's row, which is added if it is new. */
static int tabulate(struct transformer *transformer, const struct ws_sim_kernel *kernel)
{
    struct kernel_table *table = &transformer->table;

    for (int row = 0; row < table->kernels; row++)
        if (strcmp(transformer->names[row], kernel->name) == 0)
            return row;
    for (int s = 0; s < table->settings; s++) {
        struct kernel_run run =
            gpu_model_run(&gpu_models[GDDR], kernel->flops, kernel->bytes,
                          table->clocks[s].core_mhz, table->clocks[s].memory_mhz);
        kernel_costs(table, table->kernels)[s] =
            (struct cost){run.time_s, run.time_s * run.power_w};
    }
    transformer->names[table->kernels] = kernel->name;
    return table->kernels++;
}

bool transformer_build(int stages, struct arena *arena, struct transformer *transformer,
                       struct error *error)
{
    const struct gpu_model *gpu = &gpu_models[GDDR];
    struct clock_pair clocks[CLOCK_PAIRS_MAX];
    struct transformer_step step;
    int settings = 0;

    if (!transformer_launch(stages, TABLE_SEQUENCES, arena, &step, error))
        return false;
    int *kernels = NEW(arena, int, step.count);
    for (int m = 0; m < MEMORY_STEPS; m++)
        for (int mhz = gpu->top_mhz; mhz >= gpu->low_mhz; mhz -= TABLE_STEP_MHZ)
            clocks[settings++] = (struct clock_pair){mhz, gpu->memory_mhz[m]};
    *transformer = (struct transformer){
        .names = NEW(arena, const char *, KERNELS_MAX),
        .sequence = {&transformer->table, settings, kernels, step.count,
                     .idle_w = gpu->idle_w + gpu->memory_idle_w},
        .passes = {step.passes.count, step.passes.ends, step.passes.ops},
    };
    if (!kernel_table_create(KERNELS_MAX, clocks, settings, arena, &transformer->table, error))
        return false;
    transformer->table.kernels = 0;
    for (int i = 0; i < step.count; i++)
        kernels[i] = tabulate(transformer, &step.launches[i]);
    return true;
}
