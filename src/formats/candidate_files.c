#include "formats/candidate_files.h"

#include <jansson.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "formats/header.h"
#include "formats/source.h"
#include "formats/table.h"

enum { RUNS_MAX = 1000000, SUMMARY_MAX_MIB = 16, SUMMARY_VERSION = 1 };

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
    {.name = "gpu", .aliases = " gpu_model gpu_name gpu_type ", .text = true, .optional = true},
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

/* A spreadsheet's last row, which would pass for the best run of all. */
static bool is_summing_up(const char *name)
{
    static const char *const names[] = {"total", "totals", "grand total", "sum", "average", "mean"};

    for (int i = 0; i < COUNT_OF(names); i++)
        if (names_match(name, names[i]))
            return true;
    return false;
}

/* A table without a basis is measured, but a gap among simulated rows must not pass for that. */
static bool check_rows(const struct table *table, struct error *error)
{
    bool any_basis = false;

    for (int row = 0; row < table->rows; row++)
        any_basis |= !isnan(table_value(table, row, RUN_BASIS));
    for (int row = 0; row < table->rows; row++) {
        const char *name = table_text(table, row, RUN_NAME);
        if (is_summing_up(name))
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

/* What a run folder says of itself. The caller frees it. */
static bool load_summary(const char *folder, json_t **summary, struct error *error)
{
    SCRATCH(scratch);
    struct path path;
    struct stream stream;
    json_error_t fault;
    char *text;

    if (!path_join(&path, folder, "summary.json", error))
        return false;
    if (access(path.text, F_OK) < 0)
        return refuse(error, "%s: has no summary.json (name a folder that wattshed measure wrote)",
                      folder);
    bool ok = stream_open(&stream, path.text, error) &&
              source_drain(&stream, SUMMARY_MAX_MIB, &scratch, &text, error);
    stream_close(&stream);
    if (!ok)
        return false;
    *summary = json_loads(text, JSON_DECODE_INT_AS_REAL, &fault);
    return *summary || refuse(error, "%s:%d: %s", path.text, fault.line, fault.text);
}

static double number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    return json_is_number(value) ? json_number_value(value) : NAN;
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

/* Takes the rates over the steady part of the job, or failing that over all of it. */
static bool take_rates(const json_t *summary, struct description *run, struct warnings *warnings,
                       struct error *error)
{
    const json_t *job = json_object_get(summary, "job"), *steady = json_object_get(job, "steady");
    double tokens = number_at(steady, "tokens"), time_s = number_at(steady, "time_s");
    double energy_j = number_at(steady, "energy_j");

    if (!(tokens > 0 && time_s > 0 && energy_j > 0)) {
        tokens = number_at(job, "tokens");
        time_s = number_at(summary, "duration_s");
        energy_j = number_at(summary, "energy_j");
        warn(warnings, "some runs include their start-up, which makes them look dearer (count "
                       "tokens at every step, so that it can be left out)");
    }
    if (!(tokens > 0))
        return refuse(error, "no tokens were counted (under wattshed measure the Hugging Face "
                             "Trainer counts them by itself; any other job reports them at each "
                             "step through the C or Python API, as in docs/api.md)");
    if (!(time_s > 0 && energy_j > 0))
        return refuse(error, "its energy or its duration is unknown");
    run->tokens_per_s = tokens / time_s;
    run->power_w = energy_j / time_s;
    return true;
}

static bool describe(const json_t *summary, struct description *run, struct warnings *warnings,
                     struct error *error)
{
    const json_t *job = json_object_get(summary, "job"), *labels = json_object_get(job, "labels");
    const char *basis = text_at(summary, "basis"), *batch_label = text_at(labels, "batch");
    double version = number_at(summary, "version"), gpus = number_at(summary, "gpus"), batch = 0;
    struct error fault;

    if (version > SUMMARY_VERSION)
        return refuse(error, "version %g comes from a later Wattshed (this one reads up to %d)",
                      version, SUMMARY_VERSION);
    if (version != SUMMARY_VERSION || !(gpus >= 1 && gpus <= INT_MAX))
        return refuse(error, "its summary.json lacks a run's version or count of GPUs");
    if (strcmp(basis, "measured") != 0 && strcmp(basis, "simulated") != 0)
        return refuse(error, "its basis \"%.60s\" is neither measured nor simulated", basis);
    if (*batch_label && !quantity_parse(batch_label, WHOLE, &batch, &fault))
        return refuse(error, "the label batch %s", fault.text);
    *run = (struct description){
        .name = text_at(labels, "name"),
        .architecture = text_at(labels, "architecture"),
        .precision = text_at(labels, "precision"),
        .gpu = text_at(job, "gpu"),
        .gpus = (int)gpus,
        .batch = (int)batch,
        .simulated = strcmp(basis, "simulated") == 0,
        .loss = number_at(job, "loss"),
        .score = number_at(job, "score"),
    };
    return take_rates(summary, run, warnings, error);
}

static bool read_folder(const char *folder, struct arena *arena, struct candidates *runs,
                        struct warnings *warnings, struct error *error)
{
    struct description run;
    json_t *summary;

    if (!load_summary(folder, &summary, error))
        return false;
    bool ok = describe(summary, &run, warnings, error);
    if (!ok)
        error_prefix(error, "%s", folder);
    run.source = folder;
    ok = ok && candidates_add(runs, &run, arena, error);
    json_decref(summary);
    return ok;
}

bool candidates_read(const char *path, struct arena *arena, struct candidates *runs,
                     struct warnings *warnings, struct error *error)
{
    struct stat status;

    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return read_folder(path, arena, runs, warnings, error);
    return read_table(path, arena, runs, error);
}
