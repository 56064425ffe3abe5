#include "analysis/runs/run_files.h"

#include <dirent.h>
#include <string.h>

#include "analysis/logs/log_file.h"
#include "analysis/runs/event_file.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "tables/source.h"
#include "tables/table.h"

enum { OBJECT_MAX_MIB = 16 };

bool run_is_simulated(const json_t *object)
{
    return strcmp(text_at(object, "basis"), "simulated") == 0;
}

/* Simulated figures must never pass for measured ones, so a basis is not guessed. */
static bool check_object(const json_t *object, int known, struct error *error)
{
    const char *basis = text_at(object, "basis");

    if (!(number_at(object, "version") >= 1))
        return refuse(error, "lacks a run's version");
    return version_check(number_at(object, "version"), known, error) &&
           (run_is_simulated(object) || strcmp(basis, "measured") == 0 ||
            refuse(error, "its basis \"%.60s\" is neither measured nor simulated", basis));
}

bool run_load(const char *folder, const char *name, int known, json_t **object, struct error *error)
{
    SCRATCH(scratch);
    struct path path;
    json_error_t fault;
    char *text;

    *object = NULL;
    if (!path_join(&path, folder, name, error) ||
        !source_read_small(path.text, OBJECT_MAX_MIB, &scratch, &text, error))
        return false;
    *object = json_loads(text, 0, &fault);
    if (!*object)
        return refuse(error, "%s:%d: %s", path.text, fault.line, fault.text);
    return check_object(*object, known, error) || fail_at(error, "%s", path.text);
}

bool run_check_version(const char *folder, struct error *error)
{
    json_t *run = NULL;
    bool ok = !folder_has(folder, RUN_FILE) || run_load(folder, RUN_FILE, RUN_VERSION, &run, error);

    json_decref(run);
    return ok;
}

void run_locate(const char *folder, struct path *found)
{
    DIR *listing = folder_has(folder, RUN_FILE) ? NULL : opendir(folder);
    struct error unused;
    int count = 0;

    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        count += text_starts_with(entry->d_name, UNCLAIMED_PREFIX) &&
                 path_join(found, folder, entry->d_name, &unused);
    if (listing)
        closedir(listing);
    if (count != 1)
        TEXT_COPY(found->text, folder);
}

json_t *json_of_stats_options(const struct power_stats_options *options)
{
    json_t *windows = json_array();

    for (int i = 0; i < options->window_count; i++)
        windows = json_append(windows, json_real(options->windows_s[i]));
    return json_pack("{so so so so}", "windows_s", windows, "budget_w",
                     number_or_null(options->budget_w), "price",
                     number_or_null(options->tariff.price), "carbon_g",
                     number_or_null(options->tariff.carbon_g));
}

static void take_option(const json_t *stored, const char *key, double *option)
{
    if (isnan(*option) && number_at(stored, key) >= 0)
        *option = number_at(stored, key);
}

void run_read_options(const char *folder, struct power_stats_options *options)
{
    struct error unused; /* since reading the power reports the same */
    json_t *run;

    run_load(folder, RUN_FILE, RUN_VERSION, &run, &unused);

    const json_t *stored = json_object_get(run, "options");
    const json_t *windows = options->window_count ? NULL : json_object_get(stored, "windows_s");
    for (size_t i = 0; i < json_array_size(windows) && i < STATS_WINDOWS_MAX; i++)
        if (json_number_value(json_array_get(windows, i)) > 0)
            options->windows_s[options->window_count++] =
                json_number_value(json_array_get(windows, i));
    take_option(stored, "budget_w", &options->budget_w);
    take_option(stored, "price", &options->tariff.price);
    take_option(stored, "carbon_g", &options->tariff.carbon_g);
    json_decref(run);
}

/* A line that a kill or a full disk has cut short is passed over. */
static bool read_last_result(const char *path, json_t **result, struct error *error)
{
    struct stream stream;
    bool ok = stream_open(&stream, path, error);

    for (char *line; ok && (ok = stream_line(&stream, &line, error)) && line;) {
        json_t *next = json_loads(line, 0, NULL);

        json_decref(json_is_object(next) ? *result : next);
        *result = json_is_object(next) ? next : *result;
    }
    stream_close(&stream);
    return ok;
}

/* A folder without RESULTS_FILE has its result in its summary alone. */
json_t *run_read_result(const char *folder, struct warnings *warnings)
{
    static const char *const keys[] = {
        "gpu_model", "steps",         "allowed_slowdown", "baseline",   "tuned", "saving",
        "slowdown",  "saved_j",       "tuning",           "straggling", "site",  "predicted",
        "obstacle",  "kernel_tuning", "budget",           "sweep",      "gpus",  "energy_source"};
    json_t *result = NULL, *summary = NULL;
    struct error error;
    struct path path;
    bool ok = true;

    if (folder_has(folder, RESULTS_FILE))
        ok = path_join(&path, folder, RESULTS_FILE, &error) &&
             read_last_result(path.text, &result, &error);
    else if (folder_has(folder, SUMMARY_FILE))
        ok = run_load(folder, SUMMARY_FILE, RESULT_VERSION, &summary, &error);
    if (!ok)
        warn(warnings, "any saving, budget or sweep is left out: %s", error.text);
    if (ok && (json_object_get(summary, "baseline") || json_object_get(summary, "budget") ||
               json_object_get(summary, "sweep"))) {
        result = json_object();
        for (int i = 0; i < COUNT_OF(keys); i++)
            json_object_set(result, keys[i], json_object_get(summary, keys[i]));
    }
    json_decref(summary);
    return result;
}

enum { RANK, KIND, TIME, ENERGY };

static const char *const kinds[] = {"baseline", "probe",  "plan",  "paced",
                                    "rationed", "paused", "other", NULL};

static const struct column step_columns[] = {
    [RANK] = {"rank", .dimension = WHOLE},
    [KIND] = {"kind", .words = kinds},
    [TIME] = {"time_s", .dimension = SECONDS},
    [ENERGY] = {"energy_j", .dimension = JOULES, .optional = true},
};

/* A step is a reading of its mean power, and a second one ends it in case no other follows. */
static bool add_step(const struct table *steps, int row, double *clocks_s, struct recording *part,
                     struct error *error)
{
    double time_s = table_value(steps, row, TIME);
    struct power_reading reading = {.power_w = table_value(steps, row, ENERGY) / time_s,
                                    .counted_j = NAN};
    char name[32];
    int gpu;

    text_format(name, sizeof name, "rank %d", table_int(steps, row, RANK));
    if (!recording_gpu(part, name, &gpu, error) ||
        !recording_phase(part, kinds[table_int(steps, row, KIND)], &reading.phase, error))
        return false;
    reading.time_s = clocks_s[gpu];
    clocks_s[gpu] += time_s;
    if (!(reading.power_w < SENTINEL_W))
        return true;
    if (!track_add(&part->tracks[gpu], reading, error))
        return false;
    reading.time_s = clocks_s[gpu];
    return track_add(&part->tracks[gpu], reading, error);
}

static bool read_steps_file(const char *path, struct recording *recording,
                            struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    double *clocks_s = NEW(&scratch, double, RECORDING_GPUS_MAX);
    struct recording part = {0};
    struct warnings notes = {0};
    struct table steps;

    if (!clocks_s)
        return fail_memory(error);
    bool ok = table_read(path, step_columns, COUNT_OF(step_columns), &scratch, &steps, error);
    for (int row = 0; ok && row < steps.rows; row++)
        ok = add_step(&steps, row, clocks_s, &part, error);
    warn(&notes, "only each step's mean power is known");
    ok = ok && log_merge(path, &part, &notes, recording, warnings, error);
    recording_free(&part);
    return ok;
}

static bool read_readings(const char *folder, bool sampled, struct recording *recording,
                          struct warnings *warnings, struct error *error)
{
    const struct log_options options = {.counter_column = "energy_j"};
    struct path path;
    json_t *run;

    if (!folder_has(folder, RUN_FILE))
        return refuse(error, "%s: is a folder, but has no " RUN_FILE ", so it is not a run",
                      folder);

    bool ok = run_load(folder, RUN_FILE, RUN_VERSION, &run, error) &&
              path_join(&path, folder, sampled ? POWER_FILE : STEPS_FILE, error) &&
              (sampled ? log_read_file(path.text, &options, recording, warnings, error)
                       : read_steps_file(path.text, recording, warnings, error));
    recording->simulated |= run_is_simulated(run);
    json_decref(run);
    return ok;
}

bool run_read_power(const char *folder, struct recording *recording, struct warnings *warnings,
                    struct error *error)
{
    return read_readings(folder, folder_has(folder, POWER_FILE), recording, warnings, error);
}

bool run_read_steps(const char *folder, struct recording *recording, struct warnings *warnings,
                    struct error *error)
{
    return read_readings(folder, false, recording, warnings, error);
}

bool run_read_job(const char *folder, const struct recording *recording,
                  const struct power_stats_options *options, struct arena *arena,
                  struct power_stats *stats, struct job_figures *job, struct warnings *warnings,
                  struct error *error)
{
    struct event_totals *totals = NEW(arena, struct event_totals, 1);

    if (!totals)
        return fail_memory(error);
    if (!events_read(folder, totals, warnings, error) ||
        !power_stats_make(recording, options, arena, stats, warnings, error))
        return false;
    *job = job_figures_find(totals, recording, stats, warnings);
    return true;
}
