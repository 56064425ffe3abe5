#include "analysis/runs/event_file.h"

#include <jansson.h>

#include "analysis/runs/run_files.h"
#include "base/file.h"
#include "base/text.h"
#include "tables/stream.h"

#define NUMBER_MAX 1e15

/* Each kind's name, and the key of each field that it has. */
static const struct form {
    const char *name, *source, *number, *key, *text;
} forms[EVENT_KINDS] = {
    [EVENT_GPU] = {"gpu", .text = "model"},
    [EVENT_RANK] = {"rank", .source = "rank", .number = "ranks"},
    [EVENT_OTHER_NODES] = {.name = "other_nodes"},
    [EVENT_STEP] = {"step", .number = "time_s"},
    [EVENT_TOKENS] = {"tokens", .source = "process", .number = "count"},
    [EVENT_LABEL] = {"label", .source = "process", .key = "key", .text = "value"},
    [EVENT_FORECAST] = {"forecast", .number = "saving"},
    [EVENT_WARNING] = {"warning", .text = "text"},
};

void event_write(FILE *file, const struct event *event)
{
    const struct form *form = &forms[event->kind];
    json_t *line = json_pack("{sf ss}", "timestamp", event->time_s, "type", form->name);

    if (form->source)
        json_object_set_new(line, form->source, json_integer(event->source));
    if (form->number)
        json_object_set_new(line, form->number, json_real(event->number));
    if (form->key)
        json_object_set_new(line, form->key, json_string(event->key));
    if (form->text)
        json_object_set_new(line, form->text, json_string(event->text));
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

/* An event of a kind that this version does not know is skipped. */
static bool take_line(const json_t *line, struct event_totals *totals, struct warnings *warnings)
{
    char name[MESSAGE_SIZE], key[MESSAGE_SIZE], text[MESSAGE_SIZE];
    struct event event = {.key = key, .text = text};
    double source;

    if (!take_text(line, "type", name))
        return false;
    while (event.kind < EVENT_KINDS && strcmp(name, forms[event.kind].name) != 0)
        event.kind++;
    if (event.kind == EVENT_KINDS)
        return true;

    const struct form *form = &forms[event.kind];
    if (!take_number(line, "timestamp", NUMBER_MAX, &event.time_s) ||
        !take_number(line, form->source, INT_MAX, &source) ||
        !take_number(line, form->number, NUMBER_MAX, &event.number) ||
        !take_text(line, form->key, key) || !take_text(line, form->text, text))
        return false;
    event.source = (int)source;
    event_totals_add(totals, &event);
    if (event.kind == EVENT_WARNING)
        warn(warnings, "%s", text);
    return true;
}

static bool read_lines(struct stream *stream, struct event_totals *totals,
                       struct warnings *warnings, struct error *error)
{
    char *text;

    while (stream_line(stream, &text, error)) {
        if (!text)
            return true;
        json_t *line = json_loads(text, JSON_DECODE_INT_AS_REAL, NULL);
        bool ok = !*text || take_line(line, totals, warnings);
        json_decref(line);
        if (!ok && !stream->cut)
            return stream_refuse(stream, error, "this is not an event (remove the line)");
        if (!ok)
            warn(warnings, "%s: the last line is truncated, and is left out", stream->path);
    }
    return false;
}

bool events_read(const char *folder, struct event_totals *totals, struct warnings *warnings,
                 struct error *error)
{
    struct stream stream;
    struct path path;

    if (!path_join(&path, folder, EVENTS_FILE, error))
        return false;
    bool ok =
        stream_open(&stream, path.text, error) && read_lines(&stream, totals, warnings, error);
    stream_close(&stream);
    return ok;
}
