#include "formats/log_file.h"

#include <jansson.h>
#include <math.h>
#include <unistd.h>

#include "analysis/merging.h"
#include "base/file.h"
#include "base/text.h"
#include "formats/log_json.h"
#include "formats/log_table.h"
#include "formats/table.h"

enum { FOLDER_VERSION = 1, EXAMINED_GPUS = 8 };

#define SLOWEST_INTERVAL_S 60

static bool hand_over(const char *path, struct recording *part, struct warnings *notes,
                      struct recording *recording, struct warnings *warnings, struct error *error)
{
    if (!recording_tidy(part, notes, error))
        return false;
    if (part->gpus.count == 0)
        return refuse(error, "%s: there are no power readings", path);
    for (int i = 0; i < notes->count; i++)
        warn(warnings, "%s: %s", path, notes->text[i]);
    return recording_merge(recording, part, path, error);
}

/* A wrong guess at a column or a unit gives figures that no GPU or logger would. */
static void warn_of_misreading(const struct recording *part, const struct log_options *options,
                               struct warnings *notes)
{
    for (int gpu = 0; gpu < part->gpus.count && gpu < EXAMINED_GPUS; gpu++) {
        const struct track *track = &part->tracks[gpu];
        bool bare_times = !part->dated && !options->time_unit && !(options->interval_s > 0);

        if (10 * track->clashes > track->count)
            warn(notes, "many readings of one GPU share a time, and only the last of those counts "
                        "(if they are of several GPUs, set --gpu-column)");
        if (gpu == 0 && bare_times && track_interval_s(track) >= SLOWEST_INTERVAL_S)
            warn(notes, "readings seem to be %.0f s apart (if not, set --time-unit)",
                 track_interval_s(track));
    }
}

bool log_read(struct stream *stream, const struct log_options *options, struct recording *recording,
              struct warnings *warnings, struct error *error)
{
    struct recording part = {0};
    struct warnings notes = {0};
    bool ok = log_is_json(stream) ? log_json_read(stream, options, &part, &notes, error)
                                  : log_table_read(stream, options, &part, &notes, error);

    warn_of_misreading(&part, options, &notes);
    if (stream->flaw)
        warn(&notes, "%s", stream->flaw);
    ok = ok && hand_over(stream->path, &part, &notes, recording, warnings, error);
    recording_free(&part);
    return ok;
}

static bool read_power_file(const char *path, struct recording *recording,
                            struct warnings *warnings, struct error *error)
{
    const struct log_options options = {.counter_column = "energy_j"};
    struct stream stream;
    bool ok = stream_open(&stream, path, error) &&
              log_read(&stream, &options, recording, warnings, error);

    stream_close(&stream);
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
    ok = ok && hand_over(path, &part, &notes, recording, warnings, error);
    recording_free(&part);
    return ok;
}

static bool says_simulated(const char *folder, const char *name, double *version)
{
    struct error unused;
    struct path path;
    json_t *file =
        path_join(&path, folder, name, &unused) ? json_load_file(path.text, 0, NULL) : NULL;
    const char *basis = json_string_value(json_object_get(file, "basis"));
    bool simulated = basis && strcmp(basis, "simulated") == 0;

    *version = json_number_value(json_object_get(file, "version"));
    json_decref(file);
    return simulated;
}

bool log_read_folder(const char *folder, struct recording *recording, struct warnings *warnings,
                     struct error *error)
{
    struct path power, steps;
    double version;
    bool simulated = says_simulated(folder, "summary.json", &version);

    simulated |= says_simulated(folder, "run.json", &version);
    if (version < 1)
        return refuse(error, "%s: is a folder, but has no run.json to make it a run's", folder);
    if (version > FOLDER_VERSION)
        return refuse(error, "%s: version %g comes from a later Wattshed (this one reads up to %d)",
                      folder, version, FOLDER_VERSION);
    if (!path_join(&power, folder, "power.csv", error) ||
        !path_join(&steps, folder, "steps.csv", error))
        return false;

    bool ok = access(power.text, F_OK) == 0
                  ? read_power_file(power.text, recording, warnings, error)
                  : read_steps_file(steps.text, recording, warnings, error);
    recording->simulated |= simulated;
    return ok;
}
