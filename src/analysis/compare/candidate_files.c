#include "analysis/compare/candidate_files.h"

#include <math.h>

#include "analysis/compare/run_candidate.h"
#include "base/file.h"
#include "base/text.h"
#include "tables/header.h"
#include "tables/table.h"

enum { RUNS_MAX = 1000000 };

static const char *const bases[] = {"measured", "simulated", NULL};

enum {
    RUN_NAME,
    RUN_ARCHITECTURE,
    RUN_PRECISION,
    RUN_GPU,
    RUN_GPUS,
    RUN_BATCH,
    RUN_THROUGHPUT,
    RUN_POWER,
    RUN_LOSS,
    RUN_SCORE,
    RUN_BASIS,
};

static const struct column columns[] = {
    {.name = "name", .aliases = " model model_name ", .text = true, .optional = true},
    {.name = "architecture", .aliases = " arch ", .text = true, .optional = true},
    {.name = "precision", .aliases = " dtype ", .text = true, .optional = true},
    {.name = "gpu_model", .aliases = " gpu gpu_name gpu_type ", .text = true, .optional = true},
    {.name = "gpus", .aliases = " num_gpus gpu_count ", .optional = true, .positive = true},
    {.name = "batch", .aliases = " batch_size ", .optional = true, .positive = true},
    {.name = "tokens_per_s",
     .aliases = " tokens_per_sec tokens_per_second tokens/s tokens/sec tok/s throughput(tokens/s) "
                "throughput(tok/s) throughput ",
     .dimension = NUMBER,
     .positive = true},
    {.name = "power", .aliases = " mean_power avg_power ", .dimension = WATTS, .positive = true},
    {.name = "loss", .dimension = NUMBER, .optional = true, .any_sign = true},
    {.name = "score", .dimension = NUMBER, .optional = true, .any_sign = true},
    {.name = "basis", .words = bases, .optional = true},
};

/* A table without a basis is measured, but a gap among simulated rows must not pass for that. */
static bool check_rows(const struct table *table, struct error *error)
{
    bool any_basis = false;

    for (int row = 0; row < table->rows; row++)
        any_basis |= !isnan(table_value(table, row, RUN_BASIS));
    for (int row = 0; row < table->rows; row++) {
        const char *name = table_text(table, row, RUN_NAME);
        if (name_sums_up(name))
            return table_refuse(table, row, error, "\"%.60s\" is not a run (remove the row)", name);
        if (any_basis && isnan(table_value(table, row, RUN_BASIS)))
            return table_refuse(table, row, error,
                                "basis is missing (write measured or simulated)");
    }
    return true;
}

static bool read_table(const char *path, struct arena *arena, struct candidates *runs,
                       struct error *error)
{
    SCRATCH(scratch);
    struct table table;
    char source[PATH_MAX + 16];

    if (!table_read(path, columns, COUNT_OF(columns), &scratch, &table, error) ||
        !check_rows(&table, error))
        return false;
    if (table.rows > RUNS_MAX - runs->count)
        return refuse(error, "%s: there are over %d runs", path, RUNS_MAX);
    for (int row = 0; row < table.rows; row++) {
        text_format(source, sizeof source, "%s:%d", path, table.lines[row]);
        struct description run = {
            .source = source,
            .name = table_text(&table, row, RUN_NAME),
            .architecture = table_text(&table, row, RUN_ARCHITECTURE),
            .precision = table_text(&table, row, RUN_PRECISION),
            .gpu = table_text(&table, row, RUN_GPU),
            .gpus = (int)fmax(table_value(&table, row, RUN_GPUS), 0),
            .batch = (int)fmax(table_value(&table, row, RUN_BATCH), 0),
            .simulated = table_value(&table, row, RUN_BASIS) > 0,
            .tokens_per_s = table_value(&table, row, RUN_THROUGHPUT),
            .power_w = table_value(&table, row, RUN_POWER),
            .loss = table_value(&table, row, RUN_LOSS),
            .score = table_value(&table, row, RUN_SCORE),
        };
        if (!candidates_add(runs, &run, arena, error))
            return false;
    }
    return true;
}

bool candidates_read(const char *path, struct arena *arena, struct candidates *runs,
                     struct warnings *warnings, struct error *error)
{
    return folder_has(path, ".") ? run_candidate_read(path, arena, runs, warnings, error)
                                 : read_table(path, arena, runs, error);
}
