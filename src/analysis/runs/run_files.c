#include "analysis/runs/run_files.h"

#include <dirent.h>
#include <libgen.h>
#include <string.h>

#include "analysis/logs/log_forms.h"
#include "analysis/runs/forecast_file.h"
#include "base/counter_check.h"
#include "base/json.h"
#include "base/secrets.h"
#include "base/text.h"
#include "tables/source.h"
#include "tables/stream.h"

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

bool run_file_is_simulated(const char *path)
{
    struct path file = path_resolve(path);
    json_auto_t *run = NULL;
    struct error unused;

    return run_load(dirname(file.text), RUN_FILE, RUN_VERSION, &run, &unused) &&
           run_is_simulated(run);
}

bool run_check_version(const char *folder, struct error *error)
{
    json_t *run = NULL;
    bool ok = !folder_has(folder, RUN_FILE) || run_load(folder, RUN_FILE, RUN_VERSION, &run, error);

    json_decref(run);
    return ok;
}

const char *run_locate(const char *folder, struct path *found)
{
    DIR *listing = folder_has(folder, RUN_FILE) ? NULL : opendir(folder);
    struct error unused;
    int count = 0;

    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        count += text_starts_with(entry->d_name, UNCLAIMED_PREFIX) &&
                 path_join(found, folder, entry->d_name, &unused);
    if (listing)
        closedir(listing);
    return count == 1 ? found->text : folder;
}

bool run_has_result(const json_t *object)
{
    return json_object_get(object, "baseline") || json_object_get(object, "budget") ||
           json_object_get(object, "ramp") || json_object_get(object, "sweep") ||
           json_object_get(object, "dry_run");
}

/* Checks the counts and terms, for which a wrong type would read as 0. Others read as unknown. */
static bool check_result(json_t *result, struct error *error)
{
    json_error_t fault;

    return check_object(result, RESULT_VERSION, error) &&
           (run_has_result(result) || refuse(error, "is not a run's result")) &&
           (json_unpack_ex(result, &fault, JSON_VALIDATE_ONLY,
                           "{s?s s?s s?F s?F s?F s?{sF} s?{sF} s?{} s?{} s?{sF sF sF} s?{sF} "
                           "s?{sF} s?{sF} s?{sF sF sF sF} s?{sF s[]} s?{sF} s?{sF sF sF}}",      //
                           "gpu_model", "energy_source", "gpus", "steps", "allowed_slowdown",    //
                           "baseline", "steps", "tuned", "steps", "saving", "slowdown",          //
                           "tuning", "probes", "backoffs", "recalibrations",                     //
                           "straggling", "steps", "site", "pauses", "kernel_tuning", "launches", //
                           "budget", "budget_w", "node_share", "window_s", "violations",         //
                           "sweep", "rounds", "levers", "dry_run", "requests",                   //
                           "ramp", "rate_w_per_s", "node_share", "window_s") == 0 ||
            refuse(error, "is not a run's result (%s)", fault.text));
}

/* Gives the last sound line, and fails if that is not the last of all. */
static bool read_last_result(const char *path, json_t **result, struct error *error)
{
    struct stream stream;
    bool ok = stream_open(&stream, path, error), sound = true;

    for (char *line; ok && (ok = stream_line(&stream, &line, error)) && line;) {
        if (!*line)
            continue;

        json_t *next = json_loads(line, 0, NULL);
        sound = (next ? check_result(next, error) : refuse(error, "is cut short or damaged")) ||
                fail_at(error, "%s:%ld", path, stream.line);
        json_decref(sound ? *result : next);
        *result = sound ? next : *result;
    }
    stream_close(&stream);
    return ok && sound && (*result || refuse(error, "%s: is empty", path));
}

/* Version 0.1 wrote no RESULTS_FILE, and has its result in its summary alone. */
json_t *run_read_result(const char *folder, struct warnings *warnings)
{
    json_t *result = NULL;
    struct error error;
    struct path path;
    bool ok = true, cut_short = folder_has(folder, RESULTS_FILE CUT_SHORT_SUFFIX);

    if (folder_has(folder, RESULTS_FILE) && !(cut_short && folder_has(folder, SUMMARY_FILE))) {
        ok = path_join(&path, folder, RESULTS_FILE, &error) &&
             read_last_result(path.text, &result, &error) &&
             (!cut_short || fail(&error, "%s could not be written to its end", path.text));
    } else if (folder_has(folder, SUMMARY_FILE)) {
        ok = run_load(folder, SUMMARY_FILE, RESULT_VERSION, &result, &error);
        if (!ok || !run_has_result(result)) {
            json_decref(result);
            result = NULL;
        }
    }
    if (!ok)
        warn(warnings, "any saving, budget or sweep is %s: %s",
             result ? "as it stood earlier in the run" : "left out", error.text);
    return result;
}

static const char *const kinds[] = {"baseline", "probe",  "plan",  "paced",
                                    "rationed", "paused", "other", NULL};

static const struct column step_columns[] = {
    [STEP_RANK] = {"rank", .dimension = WHOLE},
    [STEP_KIND] = {"kind", .words = kinds},
    [STEP_TIME] = {"time_s", .dimension = SECONDS},
    [STEP_ENERGY] = {"energy_j", .dimension = JOULES, .sparse = true},
};

bool run_read_table(const struct path *path, const struct column *columns, int count,
                    struct arena *arena, struct table *table, struct error *error)
{
    char *text;

    if (!source_read(path->text, arena, &text, error))
        return false;

    char *last_end = strrchr(text, '\n');
    if (last_end)
        last_end[1] = '\0'; /* since a row without its end was cut short */
    return table_parse(path->text, text, columns, count, arena, table, error);
}

bool run_read_step_table(const struct path *path, struct arena *arena, struct table *steps,
                         struct error *error)
{
    return run_read_table(path, step_columns, COUNT_OF(step_columns), arena, steps, error);
}

/* A step is a reading of its mean power, and a second one ends it in case no other follows. */
static bool add_step(const struct table *steps, int row, double *clocks_s, struct recording *part,
                     struct error *error)
{
    double time_s = table_value(steps, row, STEP_TIME);
    struct power_reading reading = {.power_w = table_value(steps, row, STEP_ENERGY) / time_s,
                                    .counted_j = NAN};
    char name[32];
    int gpu;

    text_format(name, sizeof name, "rank %d", table_int(steps, row, STEP_RANK));
    if (!recording_gpu(part, name, &gpu, error) ||
        !recording_phase(part, kinds[table_int(steps, row, STEP_KIND)], &reading.phase, error))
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

static bool read_steps_file(const struct path *path, struct recording *recording,
                            struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    double *clocks_s = NEW(&scratch, double, RECORDING_GPUS_MAX);
    struct recording part = {0};
    struct warnings notes = {0};
    struct table steps;

    if (!clocks_s)
        return fail_memory(error);
    bool ok = run_read_step_table(path, &scratch, &steps, error);
    for (int row = 0; ok && row < steps.rows; row++)
        ok = add_step(&steps, row, clocks_s, &part, error);
    warn(&notes, "only each step's mean power is known");
    ok = ok && log_merge(path->text, &part, &notes, recording, warnings, error);
    recording_free(&part);
    return ok;
}

#define EVENT_NUMBER_MAX 1e15

/* Each kind's name, and the key of each field that it has. */
static const struct form {
    const char *name, *source, *number, *energy, *key, *text;
    const char *work[COUNT_UNITS]; /* all but the first are left out where they are 0 */
} forms[EVENT_KINDS] = {
    [EVENT_GPU] = {"gpu", .text = "model"},
    [EVENT_RANK] = {"rank", .source = "rank", .number = "ranks"},
    [EVENT_OTHER_NODES] = {.name = "other_nodes"},
    [EVENT_STEP] = {"step", .number = "time_s"},
    [EVENT_TOKENS] = {"tokens", .source = "process", .work = {"count", "padded", "samples"}},
    [EVENT_LABEL] = {"label", .source = "process", .key = "key", .text = "value"},
    [EVENT_FORECAST] = {"forecast", .number = "saving"},
    [EVENT_WARNING] = {"warning", .text = "text"},
    [EVENT_USE] = {"use", .text = "gpu"},
    [EVENT_COUNTER] = {"counter", .number = "ratio", .text = "gpu"},
    [EVENT_GAP] = {.name = "gap"},
    [EVENT_STALL] = {.name = "stall"},
    [EVENT_WAIT] = {"wait", .number = "time_s", .text = "cause"},
    [EVENT_ACTIVITY] = {"activity", .number = "time_s", .text = "kind"},
    [EVENT_MACHINE] = {"machine", .number = "tasks", .key = "id", .text = "obstacle"},
    [EVENT_HOST] = {"host", .number = "time_s", .energy = "energy_j", .text = "part"},
};

void event_write(FILE *file, const struct event *event)
{
    const struct form *form = &forms[event->kind];
    json_t *line = json_pack("{sf ss}", "timestamp", event->time_s, "type", form->name);

    if (form->source)
        json_object_set_new(line, form->source, json_integer(event->source));
    if (form->number)
        json_object_set_new(line, form->number, json_real(event->number));
    if (form->energy)
        json_object_set_new(line, form->energy, json_real(event->energy_j));
    for (int unit = 0; unit < COUNT_UNITS; unit++)
        if (form->work[unit] && (unit == REAL_TOKENS || event->work.in[unit] > 0))
            json_object_set_new(line, form->work[unit], json_real(event->work.in[unit]));
    if (event->kind == EVENT_STEP)
        json_object_set_new(line, "optimizer_s", json_real(event->optimizer_s));
    if (form->key)
        json_object_set_new(line, form->key, json_string(event->key));
    if (form->text)
        json_object_set_new(line, form->text, json_string(event->text));
    if (event->forecast)
        json_object_update_new(line, json_of_forecast(event->forecast));
    if (json_dumpf(line, file, JSON_COMPACT | JSON_REAL_PRECISION(14)) == 0)
        fputc('\n', file);
    json_decref(line);
}

/* These two skip a field that the form lacks. */
static bool take_number(const json_t *line, const char *key, double most, double *number)
{
    const json_t *value = key ? json_object_get(line, key) : NULL;

    *number = json_number_value(value);
    return !key || (json_is_number(value) && *number >= 0 && *number <= most);
}

static bool take_text(const json_t *line, const char *key, char text[static MESSAGE_SIZE])
{
    const char *value = key ? json_string_value(json_object_get(line, key)) : "";

    text_format(text, MESSAGE_SIZE, "%s", value ? value : "");
    text_make_printable(text);
    return value;
}

static bool take_work(const json_t *line, const struct form *form, struct work_count *work)
{
    for (int unit = 0; unit < COUNT_UNITS && form->work[unit]; unit++)
        if ((unit == REAL_TOKENS || json_object_get(line, form->work[unit])) &&
            !take_number(line, form->work[unit], EVENT_NUMBER_MAX, &work->in[unit]))
            return false;
    return true;
}

/* An event of a kind that this version does not know is skipped. */
static bool take_event(const json_t *line, struct event_totals *totals, struct warnings *warnings)
{
    char name[MESSAGE_SIZE], key[MESSAGE_SIZE], text[MESSAGE_SIZE];
    struct saving_forecast forecast;
    struct event event = {.key = key, .text = text};
    double source;

    if (!take_text(line, "type", name))
        return false;
    while (event.kind < EVENT_KINDS && strcmp(name, forms[event.kind].name) != 0)
        event.kind++;
    if (event.kind == EVENT_KINDS)
        return true;

    const struct form *form = &forms[event.kind];
    if (!take_number(line, event.kind == EVENT_GAP ? NULL : "timestamp", EVENT_NUMBER_MAX,
                     &event.time_s) ||
        !take_number(line, form->source, INT_MAX, &source) ||
        !take_number(line, form->number, EVENT_NUMBER_MAX, &event.number) ||
        !take_number(line, form->energy, EVENT_NUMBER_MAX, &event.energy_j) ||
        !take_work(line, form, &event.work) || !take_text(line, form->key, key) ||
        !take_text(line, form->text, text))
        return false;
    event.source = (int)source;
    event.optimizer_s = number_at(line, "optimizer_s");
    if (event.kind == EVENT_FORECAST) {
        forecast = read_forecast(line);
        event.forecast = &forecast;
    }
    if (event.kind == EVENT_LABEL) { /* older folders hold their secrets */
        TEXT_COPY(text, secrets_hide_in_value(key, text).text);
        TEXT_COPY(key, secrets_hide(key).text);
    }
    event_totals_add(totals, &event);
    if (event.kind == EVENT_WARNING)
        warn(warnings, "%s", text);
    return true;
}

/* A line that is not JSON was cut by a full disk, and perhaps joined to a much later one. */
static bool read_event_lines(struct stream *stream, struct event_totals *totals,
                             struct warnings *warnings, struct error *error)
{
    char *text;

    while (stream_line(stream, &text, error)) {
        if (!text)
            return true;
        if (!*text)
            continue;

        json_auto_t *line = json_loads(text, JSON_DECODE_INT_AS_REAL, NULL);
        if (line && !take_event(line, totals, warnings))
            return stream_refuse(stream, error, "this is not an event (remove the line)");
        if (line)
            continue;
        warn(warnings, "%s: a line is truncated, and is left out", stream->path);
        event_totals_add(totals, &(struct event){.kind = EVENT_GAP});
    }
    return false;
}

bool run_read_events(const char *folder, struct event_totals *totals, struct warnings *warnings,
                     struct error *error)
{
    struct stream stream;
    struct path path;

    if (!path_join(&path, folder, EVENTS_FILE, error))
        return false;

    bool ok = stream_open(&stream, path.text, error) &&
              read_event_lines(&stream, totals, warnings, error);
    stream_close(&stream);
    if (folder_has(folder, EVENTS_FILE CUT_SHORT_SUFFIX))
        event_totals_add(totals, &(struct event){.kind = EVENT_GAP});
    return ok;
}

/* Only the events show for how long the job ran, if all its GPUs fell silent. */
static bool check_readings(const char *folder, struct recording *recording,
                           struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    struct event_totals *totals = NEW(&scratch, struct event_totals, 1);
    bool unwritten = folder_has(folder, POWER_FILE CUT_SHORT_SUFFIX);
    struct warnings ignored = {0};

    if (!totals)
        return fail_memory(error);
    if (folder_has(folder, EVENTS_FILE) && !run_read_events(folder, totals, &ignored, error))
        return false;
    recording->cut_short |= unwritten;
    recording->partial = unwritten || !job_is_covered(totals, recording);
    recording->counter_ratio = totals->counter_ratio;
    if (recording->partial)
        warn(warnings, "%s: %s, so its energy and all that follows from that are partial", folder,
             unwritten ? "the run's last readings could not be written"
                       : "some or all GPUs have no readings for a part of the run");
    if (totals->counter_ratio > 0)
        warn(warnings, "%s",
             counter_ratio_describe(totals->counter_gpu, totals->counter_ratio).text);
    return true;
}

static bool read_power_file(const char *folder, const struct path *path,
                            struct recording *recording, struct warnings *warnings,
                            struct error *error)
{
    struct recording part __attribute__((cleanup(recording_free))) = {0};

    return log_read_own(path->text, &part, warnings, error) &&
           check_readings(folder, &part, warnings, error) &&
           recording_merge(recording, &part, path->text, error);
}

static bool read_readings(const char *folder, bool sampled, struct recording *recording,
                          struct warnings *warnings, struct error *error)
{
    bool simulated = recording->simulated;
    struct path path;
    json_t *run;

    if (!folder_has(folder, RUN_FILE) && folder_has(folder, POWER_FILE CUT_SHORT_SUFFIX))
        return refuse(error, "%s: " NEVER_ROOM, folder);
    if (!folder_has(folder, RUN_FILE))
        return refuse(error, "%s: is a folder, but has no " RUN_FILE ", so it is not a run",
                      folder);

    bool ok = run_load(folder, RUN_FILE, RUN_VERSION, &run, error) &&
              path_join(&path, folder, sampled ? POWER_FILE : STEPS_FILE, error) &&
              (sampled ? read_power_file(folder, &path, recording, warnings, error)
                       : read_steps_file(&path, recording, warnings, error));
    recording->simulated = simulated || run_is_simulated(run);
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
    for (int gpu = 0; recording->cut_short && gpu < recording->gpus.count; gpu++)
        totals->read_until_s = greater(totals->read_until_s, recording->tracks[gpu].latest_s);
    if (!run_read_events(folder, totals, warnings, error) ||
        !power_stats_make(recording, options, arena, stats, warnings, error))
        return false;
    *job = job_figures_find(totals, recording, stats, warnings);
    return true;
}
