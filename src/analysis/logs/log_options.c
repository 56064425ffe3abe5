#include "analysis/logs/log_options.h"

#include <stdlib.h>

#include "base/text.h"

#define NO_TABLE "no input is a table whose columns must be named"

bool column_is_named(const char *name, const char *heading, int column)
{
    char plain[128], *end;
    long first = strtol(name, &end, 10), last = *end == '-' ? strtol(end + 1, &end, 10) : first;

    if (first > 0 && !*end)
        return first <= column + 1 && column + 1 <= last;
    text_format(plain, sizeof plain, "%.*s", (int)strcspn(heading, "[("), heading);
    return *heading && (strcmp(heading, name) == 0 || names_match(plain, name));
}

bool column_is_among(const struct name_list *names, const char *heading, int column)
{
    for (int i = 0; i < names->count; i++)
        if (column_is_named(names->items[i], heading, column))
            return true;
    return false;
}

bool log_options_check(const struct log_options *options, struct error *error)
{
    const struct {
        bool given;
        const char *name, *reason;
    } checks[LOG_OPTIONS] = {
        [LOG_INTERVAL] = {options->interval_s > 0, "interval", "no log lacks timestamps"},
        [LOG_TIME_COLUMN] = {options->time_column.count, "time-column", NO_TABLE},
        [LOG_POWER_COLUMN] = {options->power_columns.count, "power-column", NO_TABLE},
        [LOG_GPU_COLUMN] = {options->gpu_columns.count, "gpu-column", NO_TABLE},
        [LOG_PHASE_COLUMN] = {options->phase_column.count, "phase-column", NO_TABLE},
        [LOG_TIME_UNIT] = {options->time_unit, "time-unit", "no time is a number without a unit"},
        [LOG_POWER_UNIT] = {options->power_unit, "power-unit", "every reading's unit is known"},
        [LOG_DATE_ORDER] = {options->date_order, "date-order", "no date is like 01/07/2026"},
        [LOG_GPUS] = {options->gpus, "gpus", "no log leaves open which GPU a row is of"},
        [LOG_SUMMED] = {options->summed, "summed", "no reading is too high for one GPU"},
    };

    for (int i = 0; i < LOG_OPTIONS; i++)
        if (checks[i].given && !options->used[i])
            return refuse(error, "--%s has no effect, since %s (leave it out)", checks[i].name,
                          checks[i].reason);
    return true;
}
