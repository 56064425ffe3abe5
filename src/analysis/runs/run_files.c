#include "analysis/runs/run_files.h"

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
    *object = json_loads(text, JSON_DECODE_INT_AS_REAL, &fault);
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
    warn(&notes, "only each step's mean power is known (wattshed measure records more)");
    ok = ok && log_merge(path, &part, &notes, recording, warnings, error);
    recording_free(&part);
    return ok;
}

bool run_read_power(const char *folder, struct recording *recording, struct warnings *warnings,
                    struct error *error)
{
    const struct log_options options = {.counter_column = "energy_j"};
    bool sampled = folder_has(folder, POWER_FILE);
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
