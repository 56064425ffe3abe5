/* A table of kernels' costs. */
#include <math.h>

#include "fuzz/fuzz.h"
#include "plan/files/kernel_files.h"

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    struct kernel_catalogue catalogue;
    struct error error;
    int first = 0;

    if (kernel_table_read(path, &arena, &catalogue, &error) &&
        isfinite(catalogue.table.costs->time_s)) {
        struct sequence sequence = {
            &catalogue.table, catalogue.table.settings, &first, 1, 0.001, 50};
        struct cost top = sequence_cost_at(&sequence, TOP_SETTING);
        struct region_plan plan;

        fuzz_require(plan_regions(&sequence, 1.05 * top.time_s, NULL, &arena, &plan, &error) &&
                     plan.cost.energy_j <= top.energy_j);
    }
    names_free(&catalogue.names);
}
