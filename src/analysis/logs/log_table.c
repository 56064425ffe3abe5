/* Power logs that are tables: those of nvidia-smi, dmon, Grafana and anyone's own script. */
#include "analysis/logs/log_file.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/logs/gpu_splitter.h"
#include "analysis/logs/log_layout.h"
#include "analysis/logs/log_own.h"
#include "analysis/logs/log_sample.h"
#include "base/arena.h"
#include "base/text.h"
#include "tables/timestamp.h"

enum { POWER_LIMIT_BITS = 0x4 | 0x80, KEY_SIZE = 256, TOLERATED_LINES = 100 };

#define ASSUMED_INTERVAL_S 1.0
#define DAYS_TO_1970 25569 /* in a spreadsheet */

struct reader {
    struct stream *stream;
    const struct log_options *options;
    struct recording *recording;
    struct warnings *warnings;
    struct layout layout;
    struct record record;
    struct calendar calendar;
    struct gpu_splitter splitter;
    struct own_log *own; /* NULL for another tool's log */

    double series_scale[CELLS_MAX];
    int last_gpu;
    long *rows_of_gpu; /* the rows so far, to time a log without timestamps */
    char *header;      /* its line as written, or NULL */
    char *copy;        /* room for a line */
    long rows, bad_lines;
    struct error first_fault;
    double last_unread_s; /* the time of the last row that lacks a reading, or 0 */

    /* The shape of the previous row, to recognise one that is cut short. */
    int last_count;
    char last_ending;
};

/* Reads "123.45", and returns what follows it; or NULL for any other form. */
static inline const char *fast_number(const char *text, char decimal_mark, double *value)
{
    const char *start = text;
    unsigned long long digits = 0, scale = 1;

    for (; is_digit(*text); text++)
        digits = 10 * digits + (unsigned)(*text - '0');
    if (text == start)
        return NULL;
    if (*text && *text == decimal_mark)
        for (text++; is_digit(*text); text++, scale *= 10)
            digits = 10 * digits + (unsigned)(*text - '0');
    if (text - start > 18)
        return NULL;
    *value = (double)(long long)digits / (double)(long long)scale;
    return text;
}

static const char *cell_at(const struct reader *reader, int column)
{
    return column >= 0 && column < reader->record.count ? reader->record.cells[column] : "";
}

static const char *cell_of(const struct reader *reader, enum role role)
{
    return cell_at(reader, reader->layout.column[role]);
}

/* 20260131120000 is a date. */
static bool is_plain_time(const char *cell)
{
    size_t length = strspn(cell, "0123456789.");

    return !cell[length] && !(length == 14 && text_starts_with(cell, "20"));
}

static bool read_time_as_number(const struct layout *layout, const char *cell, double *time_s)
{
    struct notation notation = {layout->decimal_mark, NULL};
    struct error unused;
    double number;
    const char *rest = fast_number(cell, layout->decimal_mark, &number);

    if ((!rest || *rest) && !quantity_read(cell, NUMBER, notation, &number, &unused))
        return quantity_read(cell, SECONDS, notation, time_s, &unused);
    *time_s = layout->time_in_days ? (number - DAYS_TO_1970) * DAY_S
                                   : timestamp_of_number(number, layout->time_unit);
    return true;
}

static bool read_time(struct reader *reader, double *time_s, struct error *fault)
{
    const struct layout *layout = &reader->layout;
    const char *cell = cell_of(reader, ROLE_TIME);
    char joined[KEY_SIZE];

    if (layout->column[ROLE_DATE] >= 0 && strchr(cell, ':') && !strpbrk(cell, "-/")) {
        text_format(joined, sizeof joined, "%s %s", cell_of(reader, ROLE_DATE), cell);
        cell = joined;
    }
    if ((reader->calendar.begun || !is_plain_time(cell)) &&
        timestamp_read(cell, &reader->calendar, time_s))
        return true;
    if (!read_time_as_number(layout, cell, time_s))
        return refuse(fault, "\"%.60s\" is not a time (write 2026-01-31 12:00:00.5, or seconds)",
                      cell);
    reader->calendar.undated |= *time_s < EARLIEST_DATE_S;
    return *time_s < LATEST_DATE_S ||
           refuse(fault, "\"%.60s\" is too late a time (set --time-unit)", cell);
}

static bool read_power(const struct reader *reader, int series, double *power_w,
                       struct error *fault)
{
    const struct layout *layout = &reader->layout;
    const char *cell = cell_at(reader, layout->series[series].column);
    if (layout->spare_column >= 0 && *cell == '[')
        cell = cell_at(reader, layout->spare_column);
    const char *rest = fast_number(cell, layout->decimal_mark, power_w);
    struct notation notation = {layout->decimal_mark, layout->series[series].unit};

    if (rest && !*rest)
        *power_w *= reader->series_scale[series];
    else if (rest && rest[0] == ' ' && rest[1] == 'W' && !rest[2])
        ;
    else if (cell_is_missing(cell))
        *power_w = NAN;
    else if (!quantity_read(cell, WATTS, notation, power_w, fault))
        return fail_at(fault, "power");
    *power_w = *power_w < SENTINEL_W ? *power_w : NAN;
    return true;
}

static void read_limit(const struct reader *reader, struct power_reading *reading)
{
    const char *cell = cell_of(reader, ROLE_LIMIT);

    if (!*cell || cell_is_missing(cell))
        return;
    long value = strtol(cell, NULL, text_starts_with(cell, "0x") ? 16 : 10);
    bool limited = reader->layout.limit_bits ? value & POWER_LIMIT_BITS
                                             : value > 0 || strcasecmp(cell, "Active") == 0;
    reading->limit = limited ? POWER_LIMITED : NOT_LIMITED;
}

/* GPUs usually come in turn. */
static int likely_gpu(const struct reader *reader)
{
    return reader->last_gpu + 1 < reader->recording->gpus.count ? reader->last_gpu + 1 : 0;
}

static bool find_gpu(struct reader *reader, int series, int *gpu, struct error *error)
{
    const struct layout *layout = &reader->layout;
    const struct names *gpus = &reader->recording->gpus;
    const char *name =
        layout->column[ROLE_GPU] >= 0 ? cell_of(reader, ROLE_GPU) : layout->series[series].name;
    char key[KEY_SIZE];

    if (layout->column[ROLE_HOST] >= 0) {
        text_format(key, sizeof key, "%s %s", cell_of(reader, ROLE_HOST), name);
        name = key;
    }
    *gpu = likely_gpu(reader);
    if ((*gpu >= gpus->count || strcmp(gpus->items[*gpu], name) != 0) &&
        !recording_gpu(reader->recording, name, gpu, error))
        return false;
    reader->last_gpu = *gpu;
    return true;
}

static bool has_index(const struct layout *layout)
{
    return layout->column[ROLE_GPU] >= 0 || layout->column[ROLE_HOST] >= 0 ||
           layout->series_count > 1;
}

static bool add_reading(struct reader *reader, int series, struct power_reading reading,
                        struct error *error)
{
    const struct layout *layout = &reader->layout;
    bool timed = layout->column[ROLE_TIME] >= 0;
    double interval_s = reader->options->interval_s;
    int gpu;

    if (timed && isnan(reading.power_w))
        reader->last_unread_s = reading.time_s;
    if (timed && !has_index(layout))
        return gpu_splitter_add(&reader->splitter, reader->recording, reading, error);
    if (!find_gpu(reader, series, &gpu, error))
        return false;
    if (!timed)
        reading.time_s =
            (double)reader->rows_of_gpu[gpu]++ * (interval_s > 0 ? interval_s : ASSUMED_INTERVAL_S);
    if (reader->own && !own_log_read(&reader->own->gpus[gpu], &reader->recording->tracks[gpu],
                                     cell_of(reader, ROLE_COUNTER),
                                     cell_at(reader, reader->own->utilisation_column), &reading))
        return true;
    return isnan(reading.power_w) || track_add(&reader->recording->tracks[gpu], reading, error);
}

/* dcgmi lists a board's MIG slices and other devices too, and a script may add a total. */
static bool is_other_entity(const struct reader *reader)
{
    const char *name = cell_of(reader, ROLE_GPU);

    return *name > '9' && (text_starts_with(name, "GPU-I ") || text_starts_with(name, "GPU-CI ") ||
                           text_starts_with(name, "Switch ") || text_starts_with(name, "CPU ") ||
                           strcasecmp(name, "total") == 0 || strcasecmp(name, "all") == 0);
}

static bool is_only_a_time(const struct reader *reader)
{
    const char *cell = reader->record.cells[0];

    return reader->record.count == 1 && reader->layout.column[ROLE_TIME] == 0 &&
           has_index(&reader->layout) && !reader->stream->cut &&
           (!cell[strspn(cell, "0123456789.")] || timestamp_is_valid(cell));
}

/* Returns false with `fault` set for a line that holds no readings. */
static bool parse_row(struct reader *reader, struct power_reading *reading, double *powers_w,
                      struct error *fault)
{
    const struct layout *layout = &reader->layout;

    if (reader->record.unclosed_quote || reader->record.too_wide)
        return refuse(fault, "a quote never closes, or there are over %d columns", CELLS_MAX);
    if (layout->column[ROLE_TIME] >= 0 && !read_time(reader, &reading->time_s, fault))
        return false;
    if (reader->own &&
        own_log_row_is_damaged(reader->own, cell_of(reader, ROLE_GPU), reading->time_s))
        return refuse(fault, "the row was cut short, as by a full disk");
    if (layout->column[ROLE_GPU] >= reader->record.count ||
        (layout->delimiter == ' ' && layout->series[0].column >= reader->record.count))
        return refuse(fault, "the row is too short");
    const char *gpu = cell_of(reader, ROLE_GPU);
    if (layout->gpu_is_number &&
        (*gpu > '9' || (*gpu && gpu[1] && gpu[strspn(gpu, "0123456789.")])))
        return refuse(fault, "\"%.60s\" is not a GPU's number", gpu);
    for (int series = 0; series < layout->series_count; series++)
        if (!read_power(reader, series, &powers_w[series], fault))
            return false;
    read_limit(reader, reading);
    return true;
}

static char ending_of(const struct reader *reader)
{
    const char *cell = cell_at(reader, reader->record.count - 1);
    char last = cell[*cell ? strlen(cell) - 1 : 0];

    return (char)(is_digit(last) ? '0' : last);
}

/* Many files lack a last line end, so that alone is not enough. */
static bool is_cut_short(const struct reader *reader)
{
    const struct record *record = &reader->record;

    return reader->stream->cut && reader->last_count > 0 &&
           (record->count < reader->last_count || ending_of(reader) != reader->last_ending);
}

static bool has_digit(const struct record *record)
{
    for (int i = 0; i < record->count; i++)
        if (is_digit(*record->cells[i]))
            return true;
    return false;
}

/* A repeated header, a row of units and a line of dashes hold no number, and are no fault. */
static bool skip_row(struct reader *reader, const struct error *fault, struct error *error)
{
    const struct stream *stream = reader->stream;

    if (!has_digit(&reader->record) && !stream->cut)
        return true;
    if (stream->cut && reader->rows > 0) {
        warn(reader->warnings, "the last line is truncated, and is left out");
        return true;
    }
    if (reader->bad_lines++ == 0)
        error_set(&reader->first_fault, true, "%ld: %s", stream->line, fault->text);
    return reader->bad_lines <= TOLERATED_LINES + reader->rows / 10 ||
           refuse(error, "%s:%s", stream->path, reader->first_fault.text);
}

static bool take_row(struct reader *reader, struct error *error)
{
    const struct layout *layout = &reader->layout;
    struct power_reading reading = {.counted_j = NAN};
    double powers_w[CELLS_MAX];
    struct error fault;

    if (is_other_entity(reader) || is_only_a_time(reader))
        return true;
    if (is_cut_short(reader) || !parse_row(reader, &reading, powers_w, &fault))
        return skip_row(reader, &fault, error);

    const char *phase = cell_of(reader, ROLE_PHASE);
    phase += reader->own && *phase == '\''; /* our guard for spreadsheets */
    bool ok = !*phase || recording_phase(reader->recording, phase, &reading.phase, &fault);
    for (int series = 0; ok && series < layout->series_count; series++) {
        reading.power_w = powers_w[series];
        ok = add_reading(reader, series, reading, &fault);
    }
    reader->rows++;
    if (reader->stream->ended) {
        reader->last_count = reader->record.count;
        reader->last_ending = ending_of(reader);
    }
    return ok || stream_refuse(reader->stream, error, "%s", fault.text);
}

static bool adopt_layout(struct reader *reader, const char *head, struct error *error)
{
    if (!layout_find(head, reader->options, &reader->layout, reader->warnings, error))
        return fail_at(error, "%s", reader->stream->path);
    for (int i = 0; i < reader->layout.series_count; i++)
        reader->series_scale[i] = unit_scale(reader->layout.series[i].unit);
    if (reader->layout.column[ROLE_TIME] < 0 && !(reader->options->interval_s > 0))
        warn(reader->warnings,
             "there are no timestamps, so readings are taken to be %g s apart "
             "(set --interval, or --time-column)",
             ASSUMED_INTERVAL_S);
    return true;
}

static void take_header(struct reader *reader, char *line)
{
    reader->header = memcpy(reader->copy, line, strlen(line) + 1);
    if (reader->own && layout_split(&reader->layout, line, true, &reader->record))
        own_log_take_header(reader->own, &reader->record);
}

static bool is_header(const struct reader *reader, const char *line)
{
    return reader->header && *line == *reader->header && strcmp(line, reader->header) == 0;
}

/* A log that was started again with other columns has a new header, which starts like the old. */
static bool is_other_header(const struct reader *reader, const char *line)
{
    const char delimiter[] = {reader->layout.delimiter, '\0'}, *header = reader->header;

    return header && *line == *header && *line != '#' && *delimiter != ' ' &&
           strncmp(line, header, strcspn(header, delimiter) + 1) == 0 &&
           strcmp(line, header) != 0 && *header != *delimiter;
}

/*
 * The fast path for a long log's usual rows: a timestamp in the same second as the last, a GPU, and
 * a plain number of watts. It changes no text, so any other row is left to the general reader.
 */
struct fast_reading {
    double time_s, power_w;
};

static bool fast_path_suits(const struct layout *layout)
{
    for (int role = ROLE_DATE; role < ROLE_POWER; role++)
        if (role != ROLE_GPU && layout->column[role] >= 0)
            return false;
    return layout->column[ROLE_TIME] >= 0 && layout->series_count == 1 &&
           layout->decimal_mark == '.' && layout->delimiter != ' ' &&
           unit_scale(layout->series->unit) == 1;
}

static const char *fast_time(const struct calendar *calendar, const char *text, const char *end,
                             double *time_s)
{
    size_t length = calendar->second_length;
    long long digits = 0, scale = 1;

    if (length == 0 || (size_t)(end - text) <= length ||
        memcmp(text, calendar->second, length) != 0 || text[length] != '.')
        return NULL;
    for (text += length + 1; is_digit(*text) && scale < 1000000000; text++, scale *= 10)
        digits = 10 * digits + (*text - '0');
    *time_s = calendar->second_s + (double)digits / (double)scale;
    return scale > 1 ? text : NULL;
}

static const char *fast_name(const char *name, const char *text)
{
    for (; *name; name++, text++)
        if (*name != *text)
            return NULL;
    return text;
}

static const char *fast_watts(const char *text, double *power_w)
{
    text = fast_number(text, '.', power_w);
    return text && text[0] == ' ' && text[1] == 'W' ? text + 2 : text;
}

static const char *skip_cell(const char *text, char delimiter)
{
    while (*text != delimiter && *text >= ' ' && *text != '"')
        text++;
    return text;
}

/*
 * Reads the line at `text` if it is a usual one, of the GPU that is named (or of any, if the log
 * has no such column). Returns where the next line starts, or NULL. The text goes on until `end`.
 */
static const char *fast_row(const struct layout *layout, const struct calendar *calendar,
                            const char *gpu, const char *text, const char *end,
                            struct fast_reading *row)
{
    const char delimiter = layout->delimiter;

    if (*text == '#')
        return NULL;
    for (int column = 0; column < layout->width; column++) {
        if (column > 0 && *text++ != delimiter)
            return NULL;
        text += *text == ' ';
        if (column == layout->column[ROLE_TIME])
            text = fast_time(calendar, text, end, &row->time_s);
        else if (column == layout->column[ROLE_GPU])
            text = fast_name(gpu, text);
        else if (column == layout->series->column)
            text = fast_watts(text, &row->power_w);
        else
            text = skip_cell(text, delimiter);
        if (!text)
            return NULL;
    }
    if (*text == delimiter)
        text = memchr(text, '\n', (size_t)(end - text));
    return text && *text == '\n' ? text + 1 : NULL;
}

/* The last piece of a file takes the general path, whose rows show if the last one is cut short. */
static bool read_fast_rows(struct reader *reader, struct error *error)
{
    struct stream *stream = reader->stream;
    struct recording *recording = reader->recording;
    bool indexed = has_index(&reader->layout);

    while (reader->rows > 0 && !stream->ended) {
        int gpu = likely_gpu(reader);
        struct fast_reading row = {0};
        const char *next =
            fast_row(&reader->layout, &reader->calendar, indexed ? recording->gpus.items[gpu] : "",
                     stream->at, stream->end, &row);
        if (!next || row.power_w >= SENTINEL_W)
            break;

        if (indexed ? !track_add_power(&recording->tracks[gpu], row.time_s, row.power_w, error)
                    : !gpu_splitter_add(
                          &reader->splitter, recording,
                          (struct power_reading){row.time_s, row.power_w, .counted_j = NAN}, error))
            return false;
        stream->at += next - stream->at;
        stream->line++;
        reader->rows++;
        reader->last_gpu = gpu;
    }
    return true;
}

static bool read_rows(struct reader *reader, struct error *error)
{
    struct stream *stream = reader->stream;
    bool fast = fast_path_suits(&reader->layout);
    char *line;

    while ((!fast || read_fast_rows(reader, error)) && stream_line(stream, &line, error)) {
        if (!line)
            return true;
        if (reader->own) {
            own_log_take_line(reader->own, line, reader->layout.delimiter);
            reader->recording->cut_short = stream->cut;
        }
        if (stream->line <= reader->layout.header_line) {
            if (stream->line == reader->layout.header_line)
                take_header(reader, line);
        } else if (is_other_header(reader, line)) {
            return stream_refuse(stream, error,
                                 "the columns change here (split the file, and give both parts)");
        } else if (!is_header(reader, line) &&
                   layout_split(&reader->layout, line, stream->ended || reader->own,
                                &reader->record) &&
                   !take_row(reader, error)) {
            return false;
        }
    }
    return false;
}

/* Rows that go on after every GPU's last reading leave no gap to show what is missing. */
static void check_ending(const struct reader *reader)
{
    struct recording *recording = reader->recording;
    double unread_s = INFINITY;

    for (int gpu = 0; gpu < recording->gpus.count; gpu++) {
        const struct track *track = &recording->tracks[gpu];

        if (track->count == 0)
            continue;
        if (!(reader->last_unread_s - track->latest_s > track_gap_s(track)))
            return;
        unread_s = lesser(unread_s, reader->last_unread_s - track->latest_s);
    }
    recording->partial = isfinite(unread_s);
    if (recording->partial)
        warn(reader->warnings, "no GPU has a reading in the last %.0f s, so the energy is partial",
             unread_s);
}

static bool finish(struct reader *reader, struct error *error)
{
    const char *path = reader->stream->path;

    if (!gpu_splitter_finish(&reader->splitter, reader->recording, error))
        return false;
    if (reader->bad_lines > reader->rows)
        return refuse(error, "%s:%s", path, reader->first_fault.text);
    if (reader->bad_lines)
        warn(reader->warnings, "%ld unreadable line%s left out; line %s", reader->bad_lines,
             reader->bad_lines == 1 ? " is" : "s are", reader->first_fault.text);
    if (reader->splitter.gpus > 1)
        warn(reader->warnings,
             "there is no GPU index, so the bursts of %d rows are taken as %d GPUs",
             reader->splitter.gpus, reader->splitter.gpus);
    if (reader->last_unread_s > 0 && !reader->own)
        check_ending(reader);
    reader->recording->dated = reader->layout.column[ROLE_TIME] >= 0 && !reader->calendar.undated;
    reader->recording->local = reader->calendar.local;
    reader->recording->averaged = reader->layout.averaged;
    return true;
}

bool log_table_read(struct stream *stream, const struct log_options *options,
                    struct recording *recording, struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    struct reader *reader = NEW(&scratch, struct reader, 1);

    if (!reader)
        return fail_memory(error);
    reader->stream = stream;
    reader->options = options;
    reader->recording = recording;
    reader->warnings = warnings;
    reader->rows_of_gpu = NEW(&scratch, long, RECORDING_GPUS_MAX);
    reader->own = options->counter_column ? NEW(&scratch, struct own_log, 1) : NULL;
    reader->copy = NEW(&scratch, char, STREAM_LINE_MAX + 1);
    reader->splitter.held = NEW(&scratch, struct power_reading, SPLITTER_ROWS);
    if (scratch.failed)
        return fail_memory(error);
    return adopt_layout(reader, stream->at, error) && read_rows(reader, error) &&
           finish(reader, error);
}
