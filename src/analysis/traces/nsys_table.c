/*
 * The CSV of `nsys stats`: cuda_gpu_trace (once gputrace), which lists every kernel and copy, or
 * cuda_gpu_kern_sum (once gpukernsum), which has only totals.
 */
#include "analysis/traces/trace_file.h"

#include <strings.h>

#include "base/text.h"
#include "tables/table.h"

#define HOW_TO_EXPORT "nsys stats --report cuda_gpu_trace --format csv"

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

struct layout {
    const struct column *columns;
    int count;
    struct header header;
    struct splitter body; /* the text after the header */
};

static bool try_layout(const struct stream *stream, const struct column *columns, int count,
                       struct layout *layout)
{
    struct error unused;

    *layout = (struct layout){columns, count, .body = {stream->at, .line = 1}};
    return header_find(&layout->body, columns, count, &layout->header, &unused);
}

static bool find_layout(const struct stream *stream, struct layout *layout)
{
    return try_layout(stream, timeline_columns, TIMELINE_COLUMNS, layout) ||
           try_layout(stream, summary_columns, SUMMARY_COLUMNS, layout);
}

bool nsys_table_recognise(const struct stream *stream)
{
    struct layout layout;

    return find_layout(stream, &layout);
}

static char *cell(const struct layout *layout, const struct record *record, int column)
{
    int position = layout->header.position[column];

    return position >= 0 && position < record->count ? record->cells[position] : NULL;
}

/* Where semicolons suggest decimal commas, "1.410" could be either, and is refused. */
static bool read_number(const struct layout *layout, const struct record *record, int column,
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

static bool read_row(const struct layout *layout, const struct record *record, struct trace *trace,
                     struct error *error)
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

static bool read_rows(struct stream *stream, struct layout *layout, struct trace *trace,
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

bool nsys_table_read(struct stream *stream, struct trace *trace, struct warnings *warnings,
                     struct error *error)
{
    struct layout layout;

    if (!find_layout(stream, &layout) || layout.body.delimiter == ' ')
        return refuse(error, "%s: is not a kernel CSV (use " HOW_TO_EXPORT ")", stream->path);
    if (layout.columns == timeline_columns && layout.header.position[DEVICE] < 0 &&
        layout.header.position[THREAD] >= 0)
        return refuse(error, "%s: lists the host's calls, not kernels (use " HOW_TO_EXPORT ")",
                      stream->path);
    stream->at = layout.body.at;
    stream->line = layout.body.line - 1;
    return read_rows(stream, &layout, trace, warnings, error) &&
           (trace->kernels.count > 0 ||
            refuse(error, "%s: lists no kernels (use " HOW_TO_EXPORT ")", stream->path));
}
