/* Replies of Prometheus, in JSON: that of a range query, or those of instant queries in a row. */
#include "analysis/logs/log_forms.h"

#include <stdlib.h>

#include "analysis/logs/log_heading.h"
#include "analysis/logs/log_json.h"
#include "analysis/logs/log_series.h"

bool log_prometheus_recognise(const struct stream *stream)
{
    const char *text = stream->at;

    return log_json_recognise(stream) &&
           (strstr(text, "\"resultType\"") || strstr(text, "\"errorType\"") ||
            (strstr(text, "\"metric\"") && strstr(text, "\"values\"")));
}

/* Prometheus writes its values as strings. */
static double number_of(const json_t *value)
{
    const char *text = json_string_value(value);
    char *end = NULL;
    double number = text ? strtod(text, &end) : json_number_value(value);

    return (text ? end > text && !*end : json_is_number(value)) && number >= 0 ? number : NAN;
}

static struct heading heading_of(const json_t *series)
{
    const char *metric = text_at(json_object_get(series, "metric"), "__name__");

    struct heading heading = heading_read(*metric ? metric : "GPU power", false);

    return heading.of_gpu || *text_at(json_object_get(series, "metric"), "gpu")
               ? heading
               : (struct heading){0};
}

/* Without a label for its GPU, a series is named by all that it has. */
static void name_series(json_t *labels, char name[static GPU_NAME_SIZE])
{
    char series[4096] = "{";
    const char *key;
    json_t *value;

    json_object_foreach(labels, key, value) {
        const char *text = text_at(labels, key);
        TEXT_APPEND(series, "%s=\"%.*s\",", key, (int)strcspn(text, "\"\\"), text);
    }
    series_name_gpu(series, name);
    if (!*name)
        text_format(name, GPU_NAME_SIZE, "series %s}", series);
}

static bool add_point(struct log_reader *reader, const char *gpu, const json_t *point, double scale,
                      struct error *error)
{
    double time_s = number_of(json_array_get(point, 0));

    reader->calendar.undated |= time_s < EARLIEST_DATE_S;
    return !(time_s < LATEST_DATE_S) ||
           log_add_power(reader, gpu, time_s, scale * number_of(json_array_get(point, 1)), error);
}

static bool read_series(struct log_reader *reader, const json_t *series, struct heading heading,
                        struct error *error)
{
    struct log_options *options = reader->options;
    double scale = unit_scale(options->power_unit ? options->power_unit : heading.unit);
    json_t *labels = json_object_get(series, "metric"), *point;
    char gpu[GPU_NAME_SIZE];
    size_t index;

    options->used[LOG_POWER_UNIT] = true;
    name_series(labels, gpu);
    if (!*text_at(labels, "__name__"))
        warn(reader->warnings, "a series has no name, so it is taken as one GPU's watts");
    json_array_foreach(json_object_get(series, "values"), index, point)
        if (!add_point(reader, gpu, point, scale, error))
            return false;
    return add_point(reader, gpu, json_object_get(series, "value"), scale, error);
}

/* A server that could not reach all its stores says so here, and still answers "success". */
static void take_warnings(struct log_reader *reader, const json_t *reply)
{
    const json_t *warnings = json_object_get(reply, "warnings"), *text;
    size_t index;

    if (json_array_size(warnings) == 0 && !json_is_true(json_object_get(reply, "isPartial")))
        return;
    reader->recording->partial = true;
    warn(reader->warnings, "the server's reply may be partial, and the energy with it");
    json_array_foreach(warnings, index, text)
        if (json_is_string(text))
            warn(reader->warnings, "the server warned: %.200s", json_string_value(text));
}

static bool read_reply(void *context, json_t *reply, struct error *error)
{
    struct log_reader *reader = context;
    const json_t *data = json_object_get(reply, "data"), *series;
    const json_t *results =
        json_is_array(reply) ? reply : json_object_get(data ? data : reply, "result");
    size_t index;
    int best = 0;

    if (strcmp(text_at(reply, "status"), "error") == 0)
        return log_refuse(reader, error, "the query failed: %.200s", text_at(reply, "error"));
    take_warnings(reader, reply);
    json_array_foreach(results, index, series)
        if (heading_of(series).role == ROLE_POWER)
            best = max_int(best, heading_of(series).rank);
    json_array_foreach(results, index, series) {
        struct heading heading = heading_of(series);

        if (heading.role == ROLE_POWER && heading.rank == best &&
            !read_series(reader, series, heading, error))
            return false;
    }
    return true;
}

bool log_prometheus_read(struct log_reader *reader, struct error *error)
{
    struct recording *recording = reader->recording;
    char *text;

    if (!log_json_load(reader, &text, error) ||
        !log_json_each(reader, text, read_reply, reader, error))
        return false;
    for (int gpu = 0; gpu < recording->gpus.count; gpu++) {
        if (!track_sort(&recording->tracks[gpu], error))
            return false;
        if (text_starts_with(recording->gpus.items[gpu], "GPU-")) /* and so surely one board */
            recording->tracks[gpu].clashes = 0;
    }
    recording->averaged = true;
    return true;
}
