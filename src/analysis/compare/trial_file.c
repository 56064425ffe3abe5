#include "analysis/compare/trial_file.h"

#include "analysis/runs/run_files.h"
#include "base/json.h"
#include "base/text.h"

enum { TRIAL_VERSION = 1 };

const char *const trial_status_names[TRIAL_STATUSES] = {
    "measured", "too-short", "unmetered", "failed", "out-of-memory", "timed-out", "interrupted"};

/* Text that is not UTF-8 loses the bytes that JSON cannot hold. */
static json_t *json_of_text(const char *text)
{
    SCRATCH(scratch);
    json_t *string = json_string(text);
    char *printable = string ? NULL : CLONE(&scratch, text, strlen(text) + 1);

    if (!printable)
        return string;
    text_make_printable(printable);
    return json_string(printable);
}

json_t *json_of_settings(const struct trial_record *trial)
{
    json_t *settings = json_object();

    for (int i = 0; i < trial->setting_count; i++)
        json_object_set_new(settings, trial->settings[i].name,
                            json_of_text(trial->settings[i].value));
    return settings;
}

json_t *json_of_words(char *const *words)
{
    json_t *list = json_array();

    for (; words && *words; words++)
        list = json_append(list, json_of_text(*words));
    return list;
}

bool trial_write(const struct trial_record *trial, struct error *error)
{
    struct path path;

    return path_join(&path, trial->folder, TRIAL_FILE, error) &&
           json_write(path.text,
                      json_pack("{si ss ss si si so so so so ss si si so}", "version",
                                TRIAL_VERSION,                                               //
                                "basis", basis_name(trial->simulated),                       //
                                "try", trial->try_name,                                      //
                                "variant", trial->variant,                                   //
                                "variants", trial->variant_count,                            //
                                "settings", json_of_settings(trial),                         //
                                "command", json_of_words(trial->command),                    //
                                "allowed_slowdown", number_or_null(trial->slowdown),         //
                                "allowed_quality_loss", number_or_null(trial->quality_loss), //
                                "status", trial_status_names[trial->status],                 //
                                "exit_status", trial->exit_status,                           //
                                "last_step", trial->last_step,                               //
                                "last_lines", json_of_words(trial->last_lines)),
                      error);
}

static char *copy_text(const char *text, struct arena *arena)
{
    return CLONE(arena, text ? text : "", text ? strlen(text) + 1 : 1);
}

static char **take_words(const json_t *list, struct arena *arena)
{
    char **words = NEW(arena, char *, json_array_size(list) + 1);

    for (size_t i = 0; words && i < json_array_size(list); i++)
        words[i] = copy_text(json_string_value(json_array_get(list, i)), arena);
    return words;
}

static void take_settings(json_t *settings, struct arena *arena, struct trial_record *trial)
{
    const char *name;
    json_t *value;

    trial->settings = NEW(arena, struct variant_setting, json_object_size(settings) + 1);
    json_object_foreach(trial->settings ? settings : NULL, name, value)
        trial->settings[trial->setting_count++] = (struct variant_setting){
            copy_text(name, arena), copy_text(json_string_value(value), arena)};
}

bool trial_read(const char *folder, struct arena *arena, struct trial_record *trial,
                struct error *error)
{
    json_auto_t *stored = NULL;
    const char *name, *status;
    json_error_t fault;

    char *shown = copy_text(folder, arena);

    if (!shown)
        return fail_memory(error);
    text_make_printable(shown);
    *trial = (struct trial_record){.folder = shown, .run = -1};
    if (!run_load(folder, TRIAL_FILE, TRIAL_VERSION, &stored, error))
        return false;
    if (json_unpack_ex(stored, &fault, 0, "{ss si si s{} s[] ss si si}", "try", &name, "variant",
                       &trial->variant, "variants", &trial->variant_count, "settings", "command",
                       "status", &status, "exit_status", &trial->exit_status, "last_step",
                       &trial->last_step) != 0)
        return refuse(error, "%s/" TRIAL_FILE ": is not a trial's record (%s)", folder, fault.text);
    while (trial->status < TRIAL_STATUSES && strcmp(status, trial_status_names[trial->status]) != 0)
        trial->status++;
    if (trial->status == TRIAL_STATUSES)
        return refuse(error, "%s/" TRIAL_FILE ": its status is not one of a trial", folder);
    if (trial->variant < 0 || trial->variant >= trial->variant_count || trial->last_step < 0)
        return refuse(error, "%s/" TRIAL_FILE ": its variant or its last step is out of range",
                      folder);
    trial->simulated = run_is_simulated(stored);
    trial->try_name = copy_text(name, arena);
    trial->command = take_words(json_object_get(stored, "command"), arena);
    trial->last_lines = take_words(json_object_get(stored, "last_lines"), arena);
    trial->slowdown = number_at(stored, "allowed_slowdown");
    trial->quality_loss = number_at(stored, "allowed_quality_loss");
    take_settings(json_object_get(stored, "settings"), arena, trial);
    return !arena->failed || fail_memory(error);
}

bool trial_read_steps(const char *folder, int most, struct arena *arena, struct step_series *series,
                      struct error *error)
{
    SCRATCH(scratch);
    struct recording recording __attribute__((cleanup(recording_free))) = {0};
    struct event_totals *totals = NEW(&scratch, struct event_totals, 1);
    struct job_history history = {.arena = &scratch};
    struct warnings ignored = {0};
    struct error unused; /* since without readings the steps are known to have no energy */

    *series = (struct step_series){0};
    if (!totals)
        return fail_memory(error);
    totals->on_event = job_history_add;
    totals->context = &history;
    if (!run_read_events(folder, totals, &ignored, error))
        return false;
    if (history.count > 0 && !run_read_power(folder, &recording, &ignored, &unused))
        recording_free(&recording);
    return step_series_make(&history, totals, &recording, most, arena, series) ||
           fail_memory(error);
}
