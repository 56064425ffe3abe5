#include "plan/files/profile_file.h"

#include <math.h>

#include "base/file.h"
#include "plan/files/op_columns.h"

enum { PROFILE_VERSION = 1, CLOCKS_PER_CURVE_MAX = 4096 };

enum { STAGE, INSTRUCTION, FREQUENCY, TIME, ENERGY, IDLE_POWER, TRANSFER, OVERHEAD, VERSION };

static const struct column columns[] = {
    COLUMN_STAGE,
    COLUMN_INSTRUCTION,
    COLUMN_FREQUENCY,
    COLUMN_TIME,
    COLUMN_ENERGY,
    {.name = "idle_power", .dimension = WATTS, .optional = true},
    {.name = "transfer", .dimension = SECONDS, .optional = true},
    {.name = "overhead", .dimension = SECONDS, .optional = true},
    COLUMN_VERSION,
};

/* Reads a column that holds one value for the whole job, if it is there. */
static bool read_constant(const struct table *table, int column, double *constant,
                          struct error *error)
{
    bool seen = false;

    for (int row = 0; row < table->rows; row++) {
        double value = table_value(table, row, column);
        if (isnan(value))
            continue;
        if (seen && value != *constant)
            return table_refuse(table, row, error,
                                "%s %g differs from %g above (write the same value in every row)",
                                columns[column].name, value, *constant);
        *constant = value;
        seen = true;
    }
    return true;
}

static struct curve *curve_of_row(const struct table *table, int row, const struct profile *profile)
{
    return &profile->curves[table_int(table, row, STAGE)][table_int(table, row, INSTRUCTION)];
}

static bool size_curves(const struct table *table, struct arena *arena, struct profile *profile,
                        struct error *error)
{
    int stages = 0;

    for (int row = 0; row < table->rows; row++) {
        stages = max_int(stages, table_int(table, row, STAGE) + 1);
        if (stages > STAGES_MAX)
            return table_refuse(table, row, error, "stage %d is too large (write 0 to %d)",
                                stages - 1, STAGES_MAX - 1);
    }
    if (!profile_create(stages, arena, profile, error))
        return false;
    for (int row = 0; row < table->rows; row++)
        if (++curve_of_row(table, row, profile)->count > CLOCKS_PER_CURVE_MAX)
            return table_refuse(table, row, error, "one pass has over %d rows (write one a clock)",
                                CLOCKS_PER_CURVE_MAX);
    for (int stage = 0; stage < stages; stage++)
        for (int pass = 0; pass < PASS_COUNT; pass++) {
            struct curve *curve = &profile->curves[stage][pass];
            *curve = (struct curve){.points = NEW(arena, struct point, curve->count)};
        }
    return !arena->failed || fail_memory(error);
}

static bool add_point(const struct table *table, int row, struct curve *curve, struct error *error)
{
    struct point point = {table_value(table, row, TIME), table_value(table, row, ENERGY),
                          table_int(table, row, FREQUENCY)};

    for (int i = 0; i < curve->count; i++)
        if (curve->points[i].core_mhz == point.core_mhz)
            return table_refuse(table, row, error,
                                "the %s of stage %d is listed twice at %d MHz (keep one row)",
                                pass_names[table_int(table, row, INSTRUCTION)],
                                table_int(table, row, STAGE), point.core_mhz);
    curve->points[curve->count++] = point;
    return true;
}

bool profile_read(const char *path, struct arena *arena, struct profile *profile,
                  struct error *error)
{
    SCRATCH(scratch);
    struct table table;

    if (!table_read(path, columns, COUNT_OF(columns), &scratch, &table, error) ||
        !table_check_version(&table, VERSION, PROFILE_VERSION, error) ||
        !size_curves(&table, arena, profile, error))
        return false;
    for (int row = 0; row < table.rows; row++)
        if (!add_point(&table, row, curve_of_row(&table, row, profile), error))
            return false;
    for (int stage = 0; stage < profile->stages; stage++)
        for (int pass = 0; pass < PASS_COUNT; pass++)
            curve_sort_by_clock(&profile->curves[stage][pass]);
    return read_constant(&table, IDLE_POWER, &profile->idle_w, error) &&
           read_constant(&table, TRANSFER, &profile->transfer_s, error) &&
           read_constant(&table, OVERHEAD, &profile->overhead_s, error);
}

bool profile_write(const char *path, const struct profile *profile, struct error *error)
{
    struct draft draft;

    if (!draft_open(&draft, path, error))
        return false;
    fputs("stage,instruction,frequency,time,energy,idle_power,transfer,overhead,version\n",
          draft.file);
    for (int stage = 0; stage < profile->stages; stage++)
        for (int pass = 0; pass < PASS_COUNT; pass++) {
            const struct curve *curve = &profile->curves[stage][pass];
            for (const struct point *p = curve->points; p < curve->points + curve->count; p++)
                fprintf(draft.file, "%d,%s,%d,%.9g,%.9g,%.6g,%.6g,%.6g,%d\n", stage,
                        pass_names[pass], p->core_mhz, p->time_s, p->energy_j, profile->idle_w,
                        profile->transfer_s, profile->overhead_s, PROFILE_VERSION);
        }
    return draft_commit(&draft, error);
}
