/*
 * Reads the Chrome trace that the PyTorch profiler exports, and the CSV of `nsys stats`. That is
 * cuda_gpu_trace (once gputrace), which lists every kernel and copy, or cuda_gpu_kern_sum (once
 * gpukernsum), which has only totals.
 */
#include "analysis/traces/trace_file.h"

#include <strings.h>

#include "base/json.h"
#include "base/text.h"
#include "tables/json_cursor.h"
#include "tables/table.h"

/* Both reports have these first two. The last two of a timeline tell the GPU's from the host's. */
enum { NAME, TIME, CALLS, SUMMARY_COLUMNS };
enum { START = CALLS, DEVICE, THREAD, TIMELINE_COLUMNS };

static const struct column summary_columns[] = {
    [NAME] = {"name", " kernel_name operation ", .dimension = WHOLE},
    [TIME] = {"total_time", .dimension = SECONDS},
    [CALLS] = {"instances", .dimension = WHOLE},
};

static const struct column timeline_columns[] = {
    [NAME] = {"name", " kernel_name ", .dimension = WHOLE},
    [TIME] = {"duration", " kernel_dur ", .dimension = SECONDS},
    [START] = {"start", " kernel_start ", .dimension = SECONDS},
    [DEVICE] = {"device", " dev_id ", .dimension = WHOLE, .optional = true},
    [THREAD] = {"tid", .dimension = WHOLE, .optional = true},
};

struct nsys_layout {
    const struct column *columns;
    int count;
    struct header header;
    struct splitter body; /* the text after the header */
};

static bool try_layout(const struct stream *stream, const struct column *columns, int count,
                       struct nsys_layout *layout)
{
    struct error unused;

    *layout = (struct nsys_layout){columns, count, .body = {stream->at, .line = 1}};
    return header_find(&layout->body, columns, count, &layout->header, &unused);
}

static bool find_layout(const struct stream *stream, struct nsys_layout *layout)
{
    return try_layout(stream, timeline_columns, TIMELINE_COLUMNS, layout) ||
           try_layout(stream, summary_columns, SUMMARY_COLUMNS, layout);
}

static char *cell(const struct nsys_layout *layout, const struct record *record, int column)
{
    int position = layout->header.position[column];

    return position >= 0 && position < record->count ? record->cells[position] : NULL;
}

/* Where semicolons suggest decimal commas, "1.410" could be either, and is refused. */
static bool read_number(const struct nsys_layout *layout, const struct record *record, int column,
                        double *value, struct error *error)
{
    const struct column *wanted = &layout->columns[column];
    const struct unit *unit = layout->header.unit[column];
    const char *text = cell(layout, record, column);
    struct notation notation = {layout->body.delimiter == ';' ? 0 : '.',
                                unit ? unit : unit_find(wanted->dimension, "ns")};
    struct error fault;

    return quantity_read(text ? text : "", wanted->dimension, notation, value, &fault) ||
           refuse(error, "%s %s", wanted->name, fault.text);
}

/* The 1 of "NVIDIA A100 (1)". */
static const char *device_number(char *device)
{
    char *number = strrchr(device, '(');
    size_t digits = number ? strspn(++number, "0123456789") : 0;

    if (digits == 0 || strcmp(number + digits, ")") != 0)
        return device;
    number[digits] = '\0';
    return number;
}

static bool read_row(const struct nsys_layout *layout, const struct record *record,
                     struct trace *trace, struct error *error)
{
    static const char copy_prefix[] = "[CUDA";
    const char *name = cell(layout, record, NAME);
    double time_s, other;

    if (record->unclosed_quote)
        return refuse(error, "a quote opens here and never closes");
    if (record->count > layout->header.width)
        return refuse(error, "there are more values than headings (put quotes around the name)");
    if (!name || !*name)
        return refuse(error, "the name is missing");
    if (!read_number(layout, record, TIME, &time_s, error) ||
        !read_number(layout, record, START, &other, error))
        return false;

    bool copy = strncasecmp(name, copy_prefix, strlen(copy_prefix)) == 0;
    if (layout->columns == summary_columns)
        return copy || trace_add_total(trace, name, (struct kernel_total){other, time_s}, error);

    char *device = cell(layout, record, DEVICE);
    struct raw_activity found = {copy ? NULL : name, device ? device_number(device) : "", "", other,
                                 time_s};
    return trace_add(trace, found, error);
}

/* Reports that were printed together follow one another, each under a line of this kind. */
static bool starts_another_report(const char *line)
{
    line += strspn(line, " ");
    return text_starts_with(line, "Processing [") || text_starts_with(line, "** ");
}

static bool read_rows(struct stream *stream, struct nsys_layout *layout, struct trace *trace,
                      struct warnings *warnings, struct error *error)
{
    struct record record;
    struct error fault;
    char *line;

    while (stream_line(stream, &line, error)) {
        if (!line)
            return true;
        if (starts_another_report(line)) {
            warn(warnings, "%s: the reports from line %ld on are not read", stream->path,
                 stream->line);
            return true;
        }
        layout->body.at = line;
        if (!record_next(&layout->body, &record) ||
            header_is_repeated(&layout->header, layout->columns, layout->count, &record) ||
            (trace->gpus.count == 0 &&
             header_take_units(&layout->header, layout->columns, layout->count, &record)) ||
            read_row(layout, &record, trace, &fault))
            continue;
        if (!fault.bad_input)
            return fail(error, "%s", fault.text);
        if (!stream->cut)
            return stream_refuse(stream, error, "%s", fault.text);
        warn(warnings, "%s:%ld: the last line is truncated, and left out", stream->path,
             stream->line);
    }
    return false;
}

static bool nsys_table_read(struct stream *stream, struct trace *trace, struct warnings *warnings,
                            struct error *error)
{
    struct nsys_layout layout;

    if (!find_layout(stream, &layout) || layout.body.delimiter == ' ')
        return refuse(error, "%s: is not a kernel CSV (use " NSYS_EXPORT ")", stream->path);
    if (layout.columns == timeline_columns && layout.header.position[DEVICE] < 0 &&
        layout.header.position[THREAD] >= 0)
        return refuse(error, "%s: lists the host's calls, not kernels (use " NSYS_EXPORT ")",
                      stream->path);
    stream->at = layout.body.at;
    stream->line = layout.body.line - 1;
    return read_rows(stream, &layout, trace, warnings, error) &&
           (trace->kernels.count > 0 ||
            refuse(error, "%s: lists no kernels (use " NSYS_EXPORT ")", stream->path));
}

#define YEAR_2000_S 946684800.0

struct torch_reader {
    struct json_cursor cursor;
    struct trace *trace;
    double first_us; /* the first activity's own timestamp, which is taken off all of them */
    double base_s;   /* newer profilers count from this date, and may give it last */
    long unreadable, first_unreadable_line;
};

static bool torch_trace_recognise(const struct stream *stream)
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

static void note_unreadable(struct torch_reader *reader, long line)
{
    if (reader->unreadable++ == 0)
        reader->first_unreadable_line = line;
}

static bool add_event(struct torch_reader *reader, const json_t *event, long line,
                      struct error *error)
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

static bool read_event(struct torch_reader *reader, struct error *error)
{
    long line = reader->cursor.stream->line;
    struct json_text text;

    if (!json_cursor_take(&reader->cursor, &text, error))
        return false;
    if (!text.text && !reader->cursor.cut)
        note_unreadable(reader, line);
    if (!text.text || !may_be_on_gpu(text))
        return true;

    json_auto_t *event = parse_event(text);
    return add_event(reader, event, line, error);
}

/* Calls `read_item` for all that the next value holds, or skips a value of another kind. */
static bool read_each(struct torch_reader *reader, char bracket,
                      bool (*read_item)(struct torch_reader *, struct error *), struct error *error)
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
static bool take_number(struct torch_reader *reader, double *number, struct error *error)
{
    struct json_text text;

    if (!json_cursor_take(&reader->cursor, &text, error))
        return false;
    json_auto_t *value = text.text ? parse(text) : NULL;
    *number = json_is_number(value) ? json_number_value(value) : NAN;
    return true;
}

static bool is_key(struct json_text key, const char *name)
{
    return key.size == strlen(name) + 2 && memcmp(key.text + 1, name, key.size - 2) == 0;
}

/* Member by member, because a large job's list of groups is too long to take whole. */
static bool read_job_member(struct torch_reader *reader, struct error *error)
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

static bool read_device(struct torch_reader *reader, struct error *error)
{
    struct json_text text;

    if (!json_cursor_take(&reader->cursor, &text, error))
        return false;

    json_auto_t *device = text.text ? parse(text) : NULL;
    double id = number_at(device, "id");
    if (id >= 0 && id < TRACE_GPUS_MAX)
        reader->trace->visible_gpus = max_int(reader->trace->visible_gpus, (int)id + 1);
    return true;
}

static bool read_member(struct torch_reader *reader, struct error *error)
{
    struct json_text key;
    double base_ns;

    if (!json_cursor_take(&reader->cursor, &key, error))
        return false;
    if (is_key(key, "traceEvents"))
        return read_each(reader, '[', read_event, error);
    if (is_key(key, "distributedInfo"))
        return read_each(reader, '{', read_job_member, error);
    if (is_key(key, "deviceProperties"))
        return read_each(reader, '[', read_device, error);
    if (!is_key(key, "baseTimeNanoseconds"))
        return json_cursor_take(&reader->cursor, &key, error);
    if (!take_number(reader, &base_ns, error))
        return false;
    reader->base_s = isnan(base_ns) ? 0 : base_ns / 1e9;
    return true;
}

static bool torch_trace_read(struct stream *stream, struct trace *trace, struct warnings *warnings,
                             struct error *error)
{
    struct torch_reader reader = {.cursor.stream = stream, .trace = trace};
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
                                    : "has no GPU kernels (profile with ProfilerActivity.CUDA, or "
                                      "outside PyTorch with nsys)");
}

bool trace_recognise(const struct stream *stream)
{
    struct nsys_layout layout;

    return torch_trace_recognise(stream) || find_layout(stream, &layout);
}

bool trace_read(struct stream *stream, struct trace *trace, struct warnings *warnings,
                struct error *error)
{
    *trace = trace_empty(stream->path);
    if (!(torch_trace_recognise(stream) ? torch_trace_read(stream, trace, warnings, error)
                                        : nsys_table_read(stream, trace, warnings, error)))
        return false;
    if (stream->flaw)
        warn(warnings, "%s: %s", stream->path, stream->flaw);
    trace_finish(trace);
    return true;
}
