#include "plan/files/kernel_files.h"

#include <math.h>
#include <stdlib.h>

#include "plan/files/op_columns.h"

enum { TABLE_CELLS_MAX = 1 << 24 };

enum { KERNEL, CORE, MEMORY, TIME, ENERGY, VERSION };

static const struct column columns[] = {
    {.name = "kernel", .aliases = " name ", .text = true},
    {.name = "core",
     .aliases = " frequency freq clock sm ",
     .dimension = MEGAHERTZ,
     .positive = true},
    {.name = "memory", .aliases = " mem ", .dimension = MEGAHERTZ, .positive = true},
    COLUMN_TIME,
    COLUMN_ENERGY,
    COLUMN_VERSION,
};

static int highest_first(const void *a, const void *b)
{
    const struct clock_pair *x = a, *y = b;

    return x->memory_mhz == y->memory_mhz ? COMPARE(y->core_mhz, x->core_mhz)
                                          : COMPARE(y->memory_mhz, x->memory_mhz);
}

static struct clock_pair clocks_of(const struct table *table, int row)
{
    return (struct clock_pair){table_int(table, row, CORE), table_int(table, row, MEMORY)};
}

static const struct clock_pair *find_clocks(const struct clock_pair *list, int count,
                                            struct clock_pair clocks)
{
    return bsearch(&clocks, list, count, sizeof *list, highest_first);
}

static bool list_clocks(const struct table *table, struct clock_pair *list, int *count,
                        struct error *error)
{
    *count = 0;
    for (int row = 0; row < table->rows; row++) {
        if (find_clocks(list, *count, clocks_of(table, row)))
            continue;
        if (*count == CLOCK_PAIRS_MAX)
            return table_refuse(
                table, row, error,
                "there are over %d pairs of clocks (write those that were set, not those observed)",
                CLOCK_PAIRS_MAX);
        list[(*count)++] = clocks_of(table, row);
        qsort(list, *count, sizeof *list, highest_first);
    }
    return true;
}

static bool list_kernels(const struct table *table, struct names *names, int *kernels,
                         struct error *error)
{
    for (int row = 0; row < table->rows; row++) {
        kernels[row] = names_add(names, table_text(table, row, KERNEL));
        if (kernels[row] < 0)
            return fail_memory(error);
    }
    return true;
}

bool kernel_table_read(const char *path, struct arena *arena, struct kernel_catalogue *catalogue,
                       struct error *error)
{
    SCRATCH(scratch);
    struct clock_pair clocks[CLOCK_PAIRS_MAX];
    struct names *names = &catalogue->names;
    struct table table;
    int settings;

    *catalogue = (struct kernel_catalogue){.path = path};
    if (!table_read(path, columns, COUNT_OF(columns), &scratch, &table, error) ||
        !table_check_version(&table, VERSION, KERNEL_TABLE_VERSION, error) ||
        !list_clocks(&table, clocks, &settings, error))
        return false;

    int *kernels = NEW(&scratch, int, table.rows);
    if (!kernels)
        return fail_memory(error);
    if (!list_kernels(&table, names, kernels, error))
        return false;
    if ((double)names->count * settings > TABLE_CELLS_MAX)
        return refuse(error, "%s: %d kernels at %d pairs of clocks are too many", path,
                      names->count, settings);
    if (!kernel_table_create(names->count, clocks, settings, arena, &catalogue->table, error))
        return false;

    for (int row = 0; row < table.rows; row++) {
        struct clock_pair pair = clocks_of(&table, row);
        struct cost *cost = &kernel_costs(
            &catalogue->table, kernels[row])[find_clocks(clocks, settings, pair) - clocks];
        if (isfinite(cost->time_s))
            return table_refuse(&table, row, error,
                                "\"%.100s\" is listed twice at %d and %d MHz (keep one row)",
                                names->items[kernels[row]], pair.core_mhz, pair.memory_mhz);
        *cost = (struct cost){table_value(&table, row, TIME), table_value(&table, row, ENERGY)};
    }
    return true;
}
