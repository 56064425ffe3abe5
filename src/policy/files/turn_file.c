#include "policy/files/turn_file.h"

#include <jansson.h>
#include <math.h>

#include "analysis/runs/run_attempts.h"
#include "analysis/runs/run_files.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "tables/source.h"

enum { TURNS_VERSION = 1 };

static bool take_number(const json_t *object, const char *key, bool needed, double *number,
                        struct error *error)
{
    const json_t *value = json_object_get(object, key);

    *number = number_at(object, key);
    if (!value || json_is_null(value))
        return !needed || refuse(error, "%s is missing", key);
    return json_is_number(value) || refuse(error, "%s must be a number", key);
}

static bool take_readings(const json_t *list, struct arena *arena, struct turn *turn,
                          struct error *error)
{
    size_t count = json_array_size(list) <= TURN_READINGS_MAX ? json_array_size(list) : 0;
    double *power_w = NEW(arena, double, count + 1);

    if (!power_w)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        const json_t *reading = json_array_get(list, i);
        power_w[i] = json_is_number(reading) ? json_number_value(reading) : NAN;
    }
    turn->power_w = power_w;
    turn->readings = (int)count;
    return true;
}

static bool take_line(const json_t *object, struct arena *arena, struct turn_line *line,
                      struct error *error)
{
    const json_t *lever = json_object_get(object, "lever");
    struct turn *turn = &line->turn;
    double version;

    *line = (struct turn_line){.lever = LEVERS};
    if (!json_is_object(object))
        return refuse(error, "a turn is an object with seconds, tokens and power_w");
    if (!take_number(object, "version", false, &version, error) ||
        !version_check(version, TURNS_VERSION, error))
        return false;
    if (lever && !(json_is_string(lever) && lever_find(json_string_value(lever), &line->lever)))
        return refuse(error, "lever must be one of " LEVER_NAMES);
    turn->throttled = json_is_true(json_object_get(object, "throttled"));
    return take_number(object, "seconds", true, &turn->seconds, error) &&
           take_number(object, "tokens", true, &turn->tokens, error) &&
           take_number(object, "setting", false, &turn->setting, error) &&
           take_number(object, "budget_w", false, &line->budget_w, error) &&
           take_readings(json_object_get(object, "power_w"), arena, turn, error) &&
           turn_check(turn, error);
}

bool turn_parse(const char *text, size_t size, struct arena *arena, struct turn_line *line,
                struct error *error)
{
    json_error_t fault;
    json_t *object = json_loadb(
        text, size, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &fault);
    bool ok = object ? take_line(object, arena, line, error)
                     : refuse(error, "this is not a line of JSON: %s", fault.text);

    json_decref(object);
    if (!ok)
        text_make_printable(error->text);
    return ok;
}

void turn_write(FILE *file, enum lever_kind lever, const struct turn *turn)
{
    fprintf(file,
            "{\"version\":%d,\"lever\":\"%s\",\"setting\":%.15g,\"seconds\":%.6g,\"tokens\":%.15g,"
            "\"throttled\":%s,\"power_w\":[",
            TURNS_VERSION, lever_name(lever), turn->setting, turn->seconds, turn->tokens,
            turn->throttled ? "true" : "false");
    for (int i = 0; i < turn->readings; i++)
        fprintf(file, "%s%.1f", i ? "," : "", turn->power_w[i]);
    fputs("]}\n", file);
}

static bool take_recorded(char *text, enum lever_kind lever, struct arena *arena,
                          struct turn_list *turns, struct error *error)
{
    struct turn_line line;

    text = text_trim(text);
    if (!*text)
        return true;
    if (!turn_parse(text, strlen(text), arena, &line, error))
        return false;
    if (isnan(line.turn.setting))
        return refuse(error, "setting is missing");
    if (line.lever == lever || line.lever == LEVERS)
        turns->items[turns->count++] = line.turn;
    return true;
}

bool turns_read(const char *path, enum lever_kind lever, struct arena *arena,
                struct turn_list *turns, struct warnings *warnings, struct error *error)
{
    struct path latest, within;
    char *rest;

    if (folder_has(path, ".")) {
        path = run_find_latest(path, &latest, warnings);
        if (!folder_has(path, TURNS_FILE))
            return refuse(error, "%s has no " TURNS_FILE " (record it with control sweep)", path);
        if (!run_check_version(path, error) || !path_join(&within, path, TURNS_FILE, error))
            return false;
        path = within.text;
    }
    if (!source_read(path, arena, &rest, error))
        return false;
    *turns = (struct turn_list){NEW(arena, struct turn, source_count_lines(rest)), 0};
    if (!turns->items)
        return fail_memory(error);

    for (int number = 1; rest; number++) {
        char *line = strsep(&rest, "\n");
        bool joined = *line && strstr(line + 1, "{\"version\":"); /* after a full disk cut it */

        if (take_recorded(line, lever, arena, turns, error))
            continue;
        error_prefix(error, "%s:%d", path, number);
        if (!joined && (rest || number == 1))
            return false;
        warn(warnings, "%s (a %s is left out)", error->text,
             joined ? "line that was cut short" : "last line with no end");
    }
    return turns->count > 0 ||
           refuse(error, "%s has no turns of %s (see --lever)", path, lever_name(lever));
}
