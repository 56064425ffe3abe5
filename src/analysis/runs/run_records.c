#include "analysis/runs/run_records.h"

#include "analysis/logs/log_file.h"
#include "analysis/runs/event_file.h"
#include "analysis/runs/run_files.h"
#include "base/file.h"
#include "base/text.h"
#include "tables/table.h"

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
    ok = ok && log_hand_over(path, &part, &notes, recording, warnings, error);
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
        return refuse(error, "%s: is a folder, but has no " RUN_FILE " to make it a run's", folder);

    bool ok = run_load(folder, RUN_FILE, RUN_VERSION, &run, error) &&
              path_join(&path, folder, sampled ? POWER_FILE : STEPS_FILE, error) &&
              (sampled ? log_read_file(path.text, &options, recording, warnings, error)
                       : read_steps_file(path.text, recording, warnings, error));
    recording->simulated |= run_is_simulated(run);
    json_decref(run);
    return ok;
}

bool run_read_job(const char *folder, const struct recording *recording,
                  const struct survey_options *options, struct arena *arena, struct survey *survey,
                  struct job_figures *job, struct warnings *warnings, struct error *error)
{
    struct progress *progress = NEW(arena, struct progress, 1);

    if (!progress)
        return fail_memory(error);
    if (!events_read(folder, progress, warnings, error) ||
        !survey_make(recording, options, arena, survey, warnings, error))
        return false;
    *job = job_figures_find(progress, recording, survey, warnings);
    return true;
}
