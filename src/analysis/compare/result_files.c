#include "analysis/compare/result_files.h"

#include <math.h>

#include "analysis/runs/run_files.h"
#include "base/file.h"
#include "base/json.h"
#include "base/quantity.h"
#include "base/text.h"
#include "tables/table.h"

enum { SUMMARY_VERSION = 1 };

/* Takes the rates over the steady part of the job, or failing that over all of it. */
static bool take_rates(struct work_span steady, struct work_span whole, struct description *run,
                       struct warnings *warnings, struct error *error)
{
    if (!(steady.count > 0 && steady.time_s > 0 && steady.energy_j > 0)) {
        steady = whole;
        warn(warnings, "some runs include their start-up, which makes them look less "
                       "efficient (count tokens at every step, so that it can be left out)");
    }
    if (!(steady.count > 0))
        return refuse(error, "no tokens were counted (under wattshed measure the Hugging Face "
                             "Trainer counts them by itself; any other job reports them at each "
                             "step through the C or Python API, as in docs/reference/api.md)");
    if (!(steady.time_s > 0 && steady.energy_j > 0))
        return refuse(error, "its energy or its duration is unknown");
    run->tokens_per_s = steady.count / steady.time_s;
    run->power_w = steady.energy_j / steady.time_s;
    return true;
}

static bool take_summary_rates(const json_t *summary, struct description *run,
                               struct warnings *warnings, struct error *error)
{
    const json_t *job = json_object_get(summary, "job"), *part = json_object_get(job, "steady");
    bool partial = json_is_false(json_object_get(job, "complete"));
    struct work_span steady = {number_at(part, "tokens"), number_at(part, "time_s"),
                               number_at(part, "energy_j")};
    struct work_span whole = {number_at(job, "tokens"), number_at(summary, "duration_s"),
                              partial ? NAN : number_at(summary, "energy_j")};

    return take_rates(steady, whole, run, warnings, error);
}

static bool read_batch(const char *label, int *batch, struct error *error)
{
    struct error fault;
    double number = 0;

    if (*label && !quantity_parse(label, WHOLE, &number, &fault))
        return refuse(error, "the label batch %s", fault.text);
    *batch = (int)number;
    return true;
}

static bool describe(const json_t *summary, struct description *run, struct warnings *warnings,
                     struct error *error)
{
    const json_t *job = json_object_get(summary, "job"), *labels = json_object_get(job, "labels");
    double gpus = number_at(summary, "gpus");

    if (!(gpus >= 1 && gpus <= INT_MAX))
        return refuse(error, "its " SUMMARY_FILE " lacks a count of GPUs");
    *run = (struct description){
        .name = text_at(labels, "name"),
        .architecture = text_at(labels, "architecture"),
        .precision = text_at(labels, "precision"),
        .gpu = text_at(job, "gpu_model"),
        .gpus = (int)gpus,
        .simulated = run_is_simulated(summary),
        .loss = number_at(job, "loss"),
        .score = number_at(job, "score"),
    };
    return read_batch(text_at(labels, "batch"), &run->batch, error) &&
           take_summary_rates(summary, run, warnings, error);
}

static bool add_summary(const char *folder, const json_t *summary, struct arena *arena,
                        struct run_results *runs, struct warnings *warnings, struct error *error)
{
    struct description run;

    if (!describe(summary, &run, warnings, error))
        return fail_at(error, "%s", folder);
    run.source = folder;
    return run_results_add(runs, &run, arena, error);
}

static bool read_summary(const char *folder, struct arena *arena, struct run_results *runs,
                         struct warnings *warnings, struct error *error)
{
    json_t *summary = NULL;

    if (!folder_has(folder, SUMMARY_FILE))
        return refuse(error,
                      "%s: has no " SUMMARY_FILE " (name a folder that wattshed measure wrote)",
                      folder);

    bool ok = run_check_version(folder, error) &&
              run_load(folder, SUMMARY_FILE, SUMMARY_VERSION, &summary, error) &&
              add_summary(folder, summary, arena, runs, warnings, error);
    json_decref(summary);
    return ok;
}

static bool describe_job(const struct power_stats *stats, const struct job_figures *job,
                         struct description *run, struct warnings *warnings, struct error *error)
{
    const struct event_totals *totals = job->event_totals;

    *run = (struct description){
        .name = job_label(totals, "name"),
        .architecture = job_label(totals, "architecture"),
        .precision = job_label(totals, "precision"),
        .gpu = totals->gpu,
        .gpus = stats->usages.gpu_count,
        .simulated = stats->simulated,
        .loss = job->loss,
        .score = job->score,
    };
    return read_batch(job_label(totals, "batch"), &run->batch, error) &&
           take_rates(job->steady, job->whole, run, warnings, error);
}

/* A run that was killed, or is still going, has no summary yet. */
static bool read_records(const char *folder, struct recording *recording, struct arena *arena,
                         struct run_results *runs, struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    const struct power_stats_options options = {.budget_w = NAN, .tariff = {NAN, NAN}};
    struct warnings ignored = {0};
    struct description run;
    struct power_stats stats;
    struct job_figures job;

    if (!run_read_power(folder, recording, &ignored, error) ||
        !run_read_job(folder, recording, &options, &scratch, &stats, &job, &ignored, error))
        return false;

    bool ok = describe_job(&stats, &job, &run, warnings, error);
    if (!ok)
        error_prefix(error, "%s", folder);
    warn(warnings, "%s did not finish, and counts as far as it got", folder);
    run.source = folder;
    return ok && run_results_add(runs, &run, arena, error);
}

static bool read_folder(const char *folder, struct arena *arena, struct run_results *runs,
                        struct warnings *warnings, struct error *error)
{
    struct recording recording = {0};
    bool ok = folder_has(folder, EVENTS_FILE) && !folder_has(folder, SUMMARY_FILE)
                  ? read_records(folder, &recording, arena, runs, warnings, error)
                  : read_summary(folder, arena, runs, warnings, error);

    recording_free(&recording);
    return ok;
}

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
        if (name_is_total(name))
            return table_refuse(table, row, error, "\"%.60s\" is not a run (remove the row)", name);
        if (any_basis && isnan(table_value(table, row, RUN_BASIS)))
            return table_refuse(table, row, error,
                                "basis is missing (write measured or simulated)");
    }
    return true;
}

static bool read_table(const char *path, struct arena *arena, struct run_results *runs,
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
        if (!run_results_add(runs, &run, arena, error))
            return false;
    }
    return true;
}

bool run_results_read(const char *path, struct arena *arena, struct run_results *runs,
                      struct warnings *warnings, struct error *error)
{
    return folder_has(path, ".") ? read_folder(path, arena, runs, warnings, error)
                                 : read_table(path, arena, runs, error);
}
