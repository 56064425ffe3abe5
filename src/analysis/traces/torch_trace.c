/* The Chrome trace that the PyTorch profiler exports. */
#include "analysis/traces/trace_file.h"

#include <jansson.h>
#include <math.h>
#include <strings.h>

#include "base/json.h"
#include "base/text.h"
#include "tables/json_cursor.h"

#define YEAR_2000_S 946684800.0

struct reader {
    struct json_cursor cursor;
    struct trace *trace;
    double first_us; /* the first activity's own timestamp, which is taken off all of them */
    double base_s;   /* newer profilers count from this date, and may give it last */
    long unreadable, first_unreadable_line;
};

bool torch_trace_recognise(const struct stream *stream)
{
    const char *text = stream->at + strspn(stream->at, " \t\n");

    if (*text == '[')
        return strstr(text, "\"ph\"") && strstr(text, "\"ts\"");
    return *text == '{' &&
           (strstr(text, "\"traceEvents\"") || strstr(text, "\"distributedInfo\"") ||
            strstr(text, "\"deviceProperties\""));
}

enum category { ON_HOST, GPU_KERNEL, GPU_COPY };

/* Older profilers wrote Kernel, Memcpy and Memset. */
static enum category find_category(const char *name, size_t size)
{
    static const char *const names[] = {"kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset"};

    for (int i = 0; i < COUNT_OF(names); i++)
        if (size == strlen(names[i]) && strncasecmp(name, names[i], size) == 0)
            return i == 0 ? GPU_KERNEL : GPU_COPY;
    return ON_HOST;
}

/* Most events are the host's, and parsing them would take most of the time. */
static bool may_be_on_gpu(struct json_text event)
{
    static const char key[] = "\"cat\"";
    const char *at = event.text, *end = at + event.size;

    while ((at = memmem(at, (size_t)(end - at), key, strlen(key)))) {
        at += strlen(key);
        const char *name = at + strspn(at, " \n\t:");
        if (*name == '"' && find_category(name + 1, strcspn(name + 1, "\"")) != ON_HOST)
            return true;
    }
    return false;
}

static json_t *parse(struct json_text value)
{
    return json_loadb(value.text, value.size, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
}

/* The arguments come last and are not always JSON: a copy's bandwidth can be `inf`. */
static json_t *parse_event(struct json_text text)
{
    static const char key[] = "\"args\"", stand_in[] = "\"\":0}";
    json_t *event = parse(text);
    char *args = event ? NULL : memmem(text.text, text.size, key, strlen(key));

    if (!args)
        return event;
    text.size = (size_t)((char *)mempcpy(args, stand_in, strlen(stand_in)) - text.text);
    return parse(text);
}

static void note_unreadable(struct reader *reader, long line)
{
    if (reader->unreadable++ == 0)
        reader->first_unreadable_line = line;
}

static bool add_event(struct reader *reader, const json_t *event, long line, struct error *error)
{
    const json_t *args = json_object_get(event, "args");
    const char *name = text_at(event, "name"), *cat = text_at(event, "cat");
    const char *phase = text_at(event, "ph");
    enum category category = find_category(cat, strlen(cat));
    double start_us = number_at(event, "ts"), duration_us = number_at(event, "dur");
    double device = number_at(args, "device");
    char gpu[32], group[MESSAGE_SIZE] = "";

    if (event && (category == ON_HOST || (*phase && *phase != 'X')))
        return true;
    /* CUPTI gives zero for both times of a kernel that it could not time. */
    if (isnan(start_us) || !(duration_us >= 0) || (start_us == 0 && duration_us == 0)) {
        note_unreadable(reader, line);
        return true;
    }
    if (reader->trace->count == 0)
        reader->first_us = start_us;
    device = isnan(device) ? number_at(event, "pid") : device;
    text_format(gpu, sizeof gpu, "%.0f", isnan(device) ? 0 : device);
    TEXT_APPEND(group, "%s%s", text_at(args, "Process Group Name"),
                text_at(args, "Process Group Ranks"));

    struct raw_activity found = {category == GPU_KERNEL ? name : NULL, gpu, group,
                                 (start_us - reader->first_us) / 1e6, duration_us / 1e6};
    return trace_add(reader->trace, found, error) ||
           fail_at(error, "%s:%ld", reader->trace->path, line);
}

static bool read_event(struct reader *reader, struct error *error)
{
    long line = reader->cursor.stream->line;
    struct json_text text;

    if (!json_cursor_take(&reader->cursor, &text, error))
        return false;
    if (!text.text && !reader->cursor.cut)
        note_unreadable(reader, line);
    if (!text.text || !may_be_on_gpu(text))
        return true;

    json_t *event = parse_event(text);
    bool ok = add_event(reader, event, line, error);
    json_decref(event);
    return ok;
}

/* Calls `read_item` for all that the next value holds, or skips a value of another kind. */
static bool read_each(struct reader *reader, char bracket,
                      bool (*read_item)(struct reader *, struct error *), struct error *error)
{
    struct json_text other;
    bool more;

    if (!json_cursor_enter(&reader->cursor, bracket, &more, error))
        return false;
    if (!more)
        return json_cursor_take(&reader->cursor, &other, error);
    while (json_cursor_more(&reader->cursor, &more, error)) {
        if (!more)
            return true;
        if (!read_item(reader, error))
            break;
    }
    return false;
}

/* Gives NAN for any other value. */
static bool take_number(struct reader *reader, double *number, struct error *error)
{
    struct json_text text;

    if (!json_cursor_take(&reader->cursor, &text, error))
        return false;
    json_t *value = text.text ? parse(text) : NULL;
    *number = json_is_number(value) ? json_number_value(value) : NAN;
    json_decref(value);
    return true;
}

static bool is_key(struct json_text key, const char *name)
{
    return key.size == strlen(name) + 2 && memcmp(key.text + 1, name, key.size - 2) == 0;
}

/* Member by member, because a large job's list of groups is too long to take whole. */
static bool read_job_member(struct reader *reader, struct error *error)
{
    struct trace *trace = reader->trace;
    struct json_text key;
    double number;

    if (!json_cursor_take(&reader->cursor, &key, error))
        return false;
    int *field = is_key(key, "rank")         ? &trace->rank
                 : is_key(key, "world_size") ? &trace->world_size
                                             : NULL;
    if (!take_number(reader, &number, error))
        return false;
    if (field && number >= 0 && number < 1e9)
        *field = (int)number;
    return true;
}

static bool read_member(struct reader *reader, struct error *error)
{
    struct json_text key;
    double base_ns;

    if (!json_cursor_take(&reader->cursor, &key, error))
        return false;
    if (is_key(key, "traceEvents"))
        return read_each(reader, '[', read_event, error);
    if (is_key(key, "distributedInfo"))
        return read_each(reader, '{', read_job_member, error);
    if (!is_key(key, "baseTimeNanoseconds"))
        return json_cursor_take(&reader->cursor, &key, error);
    if (!take_number(reader, &base_ns, error))
        return false;
    reader->base_s = isnan(base_ns) ? 0 : base_ns / 1e9;
    return true;
}

bool torch_trace_read(struct stream *stream, struct trace *trace, struct warnings *warnings,
                      struct error *error)
{
    struct reader reader = {.cursor.stream = stream, .trace = trace};
    char next;

    stream->line = 1;
    if (!json_cursor_peek(&reader.cursor, &next, error) ||
        !read_each(&reader, next, next == '[' ? read_event : read_member, error) ||
        !json_cursor_peek(&reader.cursor, &next, error))
        return false;
    if (next)
        return stream_refuse(stream, error,
                             "text follows the trace's closing bracket (it is damaged, or two "
                             "traces were joined: give each as a file)");
    if (reader.cursor.cut)
        warn(warnings, "%s is truncated, so kernels may be missing and idle time overstated",
             trace->path);
    if (reader.unreadable)
        warn(warnings, "%s: %ld damaged or overlong events are left out, the first near line %ld",
             trace->path, reader.unreadable, reader.first_unreadable_line);
    trace->origin_s = reader.base_s + reader.first_us / 1e6;
    trace->dated = trace->origin_s > YEAR_2000_S;
    return trace->kernels.count > 0 ||
           refuse(error, "%s: the trace %s", trace->path,
                  reader.cursor.cut ? "is truncated before its first GPU kernel"
                                    : "has no GPU kernels (profile with ProfilerActivity.CUDA)");
}
