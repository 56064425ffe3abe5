/* Power logs in JSON: a Prometheus range query, or the system metrics of Weights & Biases. */
#include "analysis/logs/log_file.h"

#include <stdlib.h>

#include "analysis/logs/log_heading.h"
#include "base/json.h"
#include "base/text.h"
#include "tables/source.h"
#include "tables/timestamp.h"

enum { DOCUMENT_MAX_MIB = 128, NAME_SIZE = 256 };

struct reader {
    const struct log_options *options;
    struct recording *recording;
    struct warnings *warnings;
    struct calendar calendar;
};

/* Prometheus writes its values as strings. */
static double number_of(const json_t *value)
{
    const char *text = json_string_value(value);
    char *end = NULL;
    double number = text ? strtod(text, &end) : json_number_value(value);

    return (text ? end > text && !*end : json_is_number(value)) && number >= 0 && number < 1e19
               ? number
               : NAN;
}

static double time_of(struct reader *reader, const json_t *value, const struct unit *unit)
{
    double time_s = timestamp_of_number(number_of(value), unit);

    if (isnan(time_s) && json_is_string(value) &&
        timestamp_read(json_string_value(value), &reader->calendar, &time_s))
        return time_s;
    reader->calendar.undated |= time_s < EARLIEST_DATE_S;
    return time_s;
}

static double watts_of(const struct reader *reader, const json_t *value, const struct unit *unit)
{
    return number_of(value) *
           unit_scale(reader->options->power_unit ? reader->options->power_unit : unit);
}

static bool add(struct reader *reader, const char *name, double time_s, double power_w,
                struct error *error)
{
    struct power_reading reading = {.time_s = time_s, .power_w = power_w, .counted_j = NAN};
    int gpu;

    return !(time_s < 1e3 * EARLIEST_DATE_S) || !(power_w < SENTINEL_W) ||
           (recording_gpu(reader->recording, name, &gpu, error) &&
            track_add(&reader->recording->tracks[gpu], reading, error));
}

/* One GPU has a series for each pod that used it and each MIG slice, and its UUID joins them. */
static void name_series(const json_t *labels, size_t index, char name[static NAME_SIZE])
{
    const char *uuid = *text_at(labels, "UUID") ? "UUID" : "uuid";
    static const char *const hosts[] = {"instance", "node", "host", "hostname", "Hostname"};
    const char *host = hosts[0];

    for (int i = 1; i < COUNT_OF(hosts); i++)
        host = *text_at(labels, hosts[i]) ? hosts[i] : host;
    if (*text_at(labels, uuid))
        text_format(name, NAME_SIZE, "%s", text_at(labels, uuid));
    else if (*text_at(labels, "gpu"))
        text_format(name, NAME_SIZE, "%s %s", text_at(labels, host), text_at(labels, "gpu"));
    else
        text_format(name, NAME_SIZE, "series %zu", index + 1);
}

static struct heading heading_of_series(const json_t *series)
{
    const char *metric = text_at(json_object_get(series, "metric"), "__name__");

    return heading_read(*metric ? metric : "power", false);
}

static bool read_prometheus(struct reader *reader, const json_t *results, struct error *error)
{
    const json_t *series, *point;
    char name[NAME_SIZE];
    size_t index, at;
    int best = 0;

    json_array_foreach(results, index, series)
        if (heading_of_series(series).role == ROLE_POWER)
            best = max_int(best, heading_of_series(series).rank);
    json_array_foreach(results, index, series) {
        const json_t *labels = json_object_get(series, "metric");
        struct heading heading = heading_of_series(series);

        if (heading.role != ROLE_POWER || heading.rank < best)
            continue;
        if (!json_object_get(series, "values"))
            return refuse(error, "the result is of one instant (save that of query_range)");
        if (!*text_at(labels, "__name__"))
            warn(reader->warnings, "a series has no name, so it is taken as one GPU's watts");
        name_series(labels, index, name);
        json_array_foreach(json_object_get(series, "values"), at, point)
            if (!add(reader, text_trim(name), time_of(reader, json_array_get(point, 0), NULL),
                     watts_of(reader, json_array_get(point, 1), heading.unit), error))
                return false;
    }
    for (int gpu = 0; gpu < reader->recording->gpus.count; gpu++)
        if (!track_sort(&reader->recording->tracks[gpu], error))
            return false;
    reader->recording->averaged = true;
    return true;
}

static struct heading heading_of_key(const struct log_options *options, const char *key)
{
    const char *const names[] = {
        [ROLE_TIME] = options->time_column, [ROLE_GPU] = options->gpu_column};
    struct heading heading = heading_read(key, false);

    for (int role = 0; role < COUNT_OF(names); role++)
        if (names[role] && strcmp(names[role], key) == 0)
            return (struct heading){role, RANK_NAMED, .unit = heading.unit};
    for (int i = 0; i < options->power_column_count; i++)
        if (strcmp(options->power_columns[i], key) == 0)
            return (struct heading){ROLE_POWER, RANK_NAMED, .unit = heading.unit};
    return heading;
}

static void append_label(char name[static NAME_SIZE], const json_t *value)
{
    size_t length = strlen(name);

    if (json_is_string(value))
        text_format(name + length, NAME_SIZE - length, "%s ", json_string_value(value));
    else if (value)
        text_format(name + length, NAME_SIZE - length, "%g ", json_number_value(value));
}

/* An object that is a row of a wide table, or of a long one. */
static bool read_row(struct reader *reader, json_t *row, struct error *error)
{
    const struct log_options *options = reader->options;
    const json_t *chosen[ROLE_COUNT] = {0};
    struct heading best[ROLE_COUNT] = {0};
    const char *key;
    json_t *value;

    json_object_foreach(row, key, value) {
        struct heading heading = heading_of_key(options, key);
        if (!chosen[heading.role] || heading.rank > best[heading.role].rank) {
            chosen[heading.role] = value;
            best[heading.role] = heading;
        }
    }
    if (chosen[ROLE_POWER] && ((options->gpu_column && best[ROLE_GPU].rank < RANK_NAMED) ||
                               (options->time_column && best[ROLE_TIME].rank < RANK_NAMED) ||
                               (options->power_column_count && best[ROLE_POWER].rank < RANK_NAMED)))
        return refuse(error, "a record lacks a key that the options name");

    double time_s = time_of(reader, chosen[ROLE_TIME],
                            options->time_unit ? options->time_unit : best[ROLE_TIME].unit);
    json_object_foreach(row, key, value) {
        struct heading heading = heading_of_key(options, key);
        char name[NAME_SIZE] = "";

        if (heading.role != ROLE_POWER || heading.rank != best[ROLE_POWER].rank)
            continue;
        append_label(name, chosen[ROLE_HOST]);
        append_label(name, chosen[ROLE_GPU]);
        TEXT_APPEND(name, "%s", chosen[ROLE_GPU] ? "" : key);
        if (!add(reader, text_trim(name), time_s, watts_of(reader, value, heading.unit), error))
            return false;
    }
    return true;
}

static bool read_value(struct reader *reader, json_t *value, struct error *error)
{
    const json_t *results = json_object_get(json_object_get(value, "data"), "result");
    json_t *row;
    size_t index;

    if (strcmp(text_at(value, "status"), "error") == 0)
        return refuse(error, "the query failed: %.200s", text_at(value, "error"));
    if (!results && json_object_get(json_array_get(value, 0), "metric"))
        results = value;
    if (results)
        return read_prometheus(reader, results, error);
    json_array_foreach(value, index, row)
        if (!read_row(reader, row, error))
            return false;
    return read_row(reader, value, error);
}

/* Python writes NaN, which is not JSON. "-1 " has the same length, and is no reading either. */
static void replace_nan(char *text)
{
    for (char *at = text; (at = strstr(at, "NaN")); at += 3)
        if (at > text && strchr(" :,[", at[-1]) && strchr(",}]\n", at[3]))
            memcpy(at, "-1 ", 3); /* NOLINT(bugprone-not-null-terminated-result) */
}

/* The text is one document, or one on each line. */
static bool read_documents(struct reader *reader, const char *text, struct error *error)
{
    const char *end = text + strlen(text);
    bool ok = true;

    for (const char *at = text; ok && *(at += strspn(at, " \t\n"));) {
        json_error_t fault;
        json_t *value = json_loadb(at, (size_t)(end - at),
                                   JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, &fault);
        if (!value && at > text && at + fault.position >= end - 1) {
            warn(reader->warnings, "the last line is truncated, and is left out");
            return true;
        }
        if (!value)
            return refuse(error, "the JSON is broken at byte %td: %s", at - text + fault.position,
                          fault.text);
        ok = read_value(reader, value, error);
        json_decref(value);
        at += fault.position;
    }
    return ok;
}

bool log_is_json(const struct stream *stream)
{
    const char *start = stream->at + strspn(stream->at, " \t\n");
    const char *inside = start + 1 + (*start ? strspn(start + 1, " \t\n") : 0);

    return *start == '{' || (*start == '[' && (*inside == '{' || *inside == ']'));
}

bool log_json_read(struct stream *stream, const struct log_options *options,
                   struct recording *recording, struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    struct reader reader = {.options = options, .recording = recording, .warnings = warnings};
    char *text;

    if (!source_drain(stream, DOCUMENT_MAX_MIB, &scratch, &text, error))
        return false;
    replace_nan(text);
    if (!read_documents(&reader, text, error))
        return fail_at(error, "%s", stream->path);
    recording->dated = !reader.calendar.undated;
    recording->local = reader.calendar.local;
    return true;
}
