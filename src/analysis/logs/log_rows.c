#include "analysis/logs/log_rows.h"

#include <stdlib.h>
#include <strings.h>

#include "analysis/logs/log_series.h"
#include "base/phrase.h"

#define DAYS_TO_1970 25569 /* in a spreadsheet */

#define USUAL_INTERVAL_S 5.5
#define LONGEST_DATED_INTERVAL_S 4000

struct log_rows *log_rows_begin(struct log_reader *reader, const struct log_sample *sample,
                                struct error *error)
{
    struct log_rows *rows = NEW(reader->arena, struct log_rows, 1);
    struct power_reading *held = NEW(reader->arena, struct power_reading, SPLITTER_ROWS);

    if (!rows || !held) {
        error_set(error, false, "out of memory");
        return NULL;
    }
    if (!layout_settle(reader, sample, &rows->layout, error)) {
        error_prefix(error, "%s", reader->stream->path);
        return NULL;
    }

    const struct layout *layout = &rows->layout;
    rows->reader = reader;
    rows->splitter =
        (struct gpu_splitter){held, reader->options->gpus, .coarse = layout->time_is_coarse};
    rows->names_gpus =
        layout->column[ROLE_GPU] >= 0 || layout->column[ROLE_HOST] >= 0 || layout->series_count > 1;
    reader->options->used[LOG_GPUS] |= !rows->names_gpus;
    reader->is_table = true;
    reader->summed = layout->summed;
    reader->recording->averaged = layout->averaged;
    for (int i = 0; i < layout->series_count; i++)
        rows->series_scale[i] = unit_scale(layout->series[i].unit);
    return rows;
}

static const char *cell_of(const struct log_rows *rows, const struct record *row, enum role role)
{
    return record_cell(row, rows->layout.column[role]);
}

/* 20260131120000 is a date. */
static bool is_plain_number(const char *cell)
{
    size_t length = strspn(cell, "0123456789.");

    return *cell && !cell[length] && !(strcspn(cell, ".") == 14 && text_starts_with(cell, "20"));
}

static bool read_time_as_number(const struct layout *layout, const char *cell, double *time_s)
{
    struct notation notation = {layout->decimal_mark, NULL};
    struct error unused;
    double number;
    const char *rest = take_decimal(cell, layout->decimal_mark, &number);
    char *end;

    if (!rest && is_digit(*cell)) { /* nanoseconds since 1970 have 19 digits */
        number = strtod(cell, &end);
        rest = end;
    }
    if ((!rest || *rest) && !quantity_read(cell, NUMBER, notation, &number, &unused)) {
        number = strtod(cell, &end);
        if (*end || !(number >= 1e15))
            return quantity_read(cell, SECONDS, notation, time_s, &unused);
    }
    *time_s =
        layout->time_in_days || (unit_scale(layout->time_unit) == DAY_S && number > DAYS_TO_1970)
            ? (number - DAYS_TO_1970) * DAY_S
            : timestamp_of_number(number, layout->time_unit);
    return true;
}

static bool read_time(const struct log_rows *rows, const struct record *row, double *time_s,
                      struct error *fault)
{
    const struct layout *layout = &rows->layout;
    struct calendar *calendar = &rows->reader->calendar;
    const char *cell = cell_of(rows, row, ROLE_TIME);
    char joined[128];

    if (layout->column[ROLE_DATE] >= 0 && strchr(cell, ':') && !strpbrk(cell, "-/")) {
        text_format(joined, sizeof joined, "%s %s", cell_of(rows, row, ROLE_DATE), cell);
        cell = joined;
    }
    if (!is_plain_number(cell) && timestamp_read(cell, calendar, time_s))
        return true;
    if (calendar->begun || !read_time_as_number(layout, cell, time_s))
        return refuse(fault, "\"%.60s\" is not a time (write 2026-01-31 12:00:00.5, or seconds)",
                      cell);
    if (!(*time_s < LATEST_DATE_S))
        return refuse(fault, "\"%.60s\" is too late a time (set --time-unit)", cell);
    if (rows->count > 0 && !calendar->undated && *time_s < EARLIEST_DATE_S)
        return refuse(fault, "\"%.60s\" is not a date, as the times before it are", cell);
    calendar->undated |= *time_s < EARLIEST_DATE_S;
    return true;
}

static bool read_power(const struct log_rows *rows, const struct record *row, int series,
                       double *power_w, struct error *fault)
{
    const struct layout *layout = &rows->layout;
    const char *cell = record_cell(row, layout->series[series].column);
    if (layout->spare_column >= 0 && *cell == '[')
        cell = record_cell(row, layout->spare_column);
    const char *rest = take_decimal(cell, layout->decimal_mark, power_w);
    struct notation notation = {layout->decimal_mark, layout->series[series].unit};

    if (rest && !*rest && layout->needs_watts)
        return refuse(fault, "power: \"%.60s\" lacks the unit that the other rows have", cell);
    if (rest && !*rest)
        *power_w *= rows->series_scale[series];
    else if (rest && rest[0] == ' ' && rest[1] == 'W' && !rest[2])
        ;
    else if (cell_is_missing(cell))
        *power_w = NAN;
    else if (!quantity_read(cell, WATTS, notation, power_w, fault))
        return fail_at(fault, "power");
    return true;
}

static void read_limit(const struct log_rows *rows, const char *cell, struct power_reading *reading)
{
    if (!*cell || cell_is_missing(cell))
        return;
    long value = strtol(cell, NULL, text_starts_with(cell, "0x") ? 16 : 10);
    bool limited = rows->layout.limit_bits ? value & POWER_LIMIT_BITS
                                           : value > 0 || strcasecmp(cell, "Active") == 0;
    reading->limit = limited ? POWER_LIMITED : NOT_LIMITED;
}

/* Returns false with `fault` set for a row that holds no readings. */
static bool parse_row(const struct log_rows *rows, const struct record *row,
                      struct power_reading *reading, double *powers_w, struct error *fault)
{
    const struct layout *layout = &rows->layout;
    const struct log_sample *sample = layout->sample;
    const char *gpu = cell_of(rows, row, ROLE_GPU);

    if (row->unclosed_quote || row->too_wide)
        return refuse(fault, "a quote never closes, or there are over %d columns", CELLS_MAX);
    if (layout->column[ROLE_TIME] >= 0 && !read_time(rows, row, &reading->time_s, fault))
        return false;
    if (sample->dialect.delimiter == ' ' && row->count != sample->width)
        return refuse(fault, "it has %d values, and other rows have %d", row->count, sample->width);
    if (layout->column[ROLE_GPU] >= 0 && !*gpu)
        return refuse(fault, "the row names no GPU");
    if (layout->gpu_is_number &&
        (*gpu > '9' || (*gpu && gpu[1] && gpu[strspn(gpu, "0123456789.")])))
        return refuse(fault, "\"%.60s\" is not a GPU's number", gpu);
    for (int series = 0; series < layout->series_count; series++)
        if (!read_power(rows, row, series, &powers_w[series], fault))
            return false;
    read_limit(rows, cell_of(rows, row, ROLE_LIMIT), reading);
    return true;
}

bool log_rows_has_reading(const struct log_rows *rows, const struct record *row)
{
    for (int series = 0; series < rows->layout.series_count; series++)
        if (*record_cell(row, rows->layout.series[series].column))
            return true;
    return false;
}

/* A repeated header, a row of units and a line of dashes hold no number, and are no fault. */
bool log_rows_skip(struct log_rows *rows, const struct record *row, const struct error *fault,
                   struct error *error)
{
    int digits = 0, numbers = 0;
    bool watts = false;

    for (int i = 0; i < row->count; i++) {
        const char *unit = cell_unit(row->cells[i]);

        digits += is_digit(*row->cells[i]);
        numbers += unit != NULL;
        watts |= unit && unit_find(WATTS, unit);
    }
    return (!digits && !rows->reader->stream->cut) ||
           log_skip_line(rows->reader, watts || 2 * numbers > row->count, fault, error);
}

static bool add_reading(struct log_rows *rows, const struct record *row, int series,
                        struct power_reading reading, struct error *error)
{
    const struct layout *layout = &rows->layout;
    struct log_reader *reader = rows->reader;
    const char *host = cell_of(rows, row, ROLE_HOST), *gpu = cell_of(rows, row, ROLE_GPU);
    const char *column = layout->series_count > 1 || !*gpu ? layout->series[series].name : "";
    char name[GPU_NAME_SIZE];

    if (!rows->names_gpus && !isnan(reading.time_s))
        return log_check_reading(reader, &reading, error) &&
               gpu_splitter_add(&rows->splitter, reader->recording, reading, error);
    if (!rows->names_gpus) {
        text_format(name, sizeof name, "%ld", rows->count % max_int(reader->options->gpus, 1));
        gpu = name;
    } else if (*host || *column) {
        text_format(name, sizeof name, "%s%s%s%s%s", host, *host ? " " : "", gpu,
                    *gpu && *column ? " " : "", column);
        gpu = name;
    } else if (strchr(gpu, '{')) {
        series_name_gpu(gpu, name);
        gpu = *name ? name : gpu;
    }
    return log_add(reader, gpu, reading, error);
}

static void doubt_label(struct log_rows *rows, int column, const char *sign)
{
    struct layout *layout = &rows->layout;

    layout_doubt(layout, "column %d %s, but nothing says that it names GPUs%s", column + 1, sign,
                 rows->names_gpus ? "" : " (--gpus 1 says that it does not)");
    layout_suggest(layout, "--gpu-column %d", column + 1);
    if (layout->column[ROLE_GPU] >= 0)
        layout_suggest(layout, "--gpu-column %d", layout->column[ROLE_GPU] + 1);
}

/* A log that goes over the same time again under a new label may hold one GPU after another. */
static bool check_restart(struct log_rows *rows, const struct record *row, double time_s,
                          struct error *error)
{
    const struct layout *layout = &rows->layout;
    const struct log_reader *reader = rows->reader;
    bool falls = rows->count > 0 && time_s < rows->last_s - 0.01;

    rows->rises += rows->count > 0 && time_s > rows->last_s;
    rows->falls += falls;
    rows->last_s = time_s;
    if (!falls || rows->falls > rows->rises)
        return true;
    if (layout->column[ROLE_GPU] >= 0 &&
        (reader->calendar.undated || reader->recording->tracks[reader->last_gpu].steps_back == 0))
        return true;
    for (int column = 0; column < layout->width && !*layout->doubt; column++)
        if (layout->is_steady[column] &&
            strcmp(record_cell(row, column), sample_cell(layout->sample, 0, column)) != 0)
            doubt_label(rows, column, "changes where the time starts again");
    return layout_is_settled(layout, error) || log_locate_error(reader, error);
}

/* After each round a script may add the GPUs' total, the CPU, or a row with only the time. */
static bool is_of_no_gpu(const struct log_rows *rows, const struct record *row)
{
    const char *gpu = cell_of(rows, row, ROLE_GPU);

    if (*gpu)
        return *gpu > '9' &&
               (text_is_among(gpu, " total all sum mean avg average ram dram ", false) ||
                strncasecmp(gpu, "cpu", 3) == 0);
    return rows->layout.column[ROLE_GPU] >= 0 && row->count == 1 &&
           log_is_stamp(*row->cells, strlen(*row->cells));
}

bool log_rows_take(struct log_rows *rows, const struct record *row, struct error *error)
{
    struct log_reader *reader = rows->reader;
    struct power_reading reading = {reader->stamps ? reader->stamp_s : NAN, .counted_j = NAN};
    const char *phase = cell_of(rows, row, ROLE_PHASE);
    double powers_w[CELLS_MAX];
    struct error fault;

    if (is_of_no_gpu(rows, row))
        return true;
    if (!parse_row(rows, row, &reading, powers_w, &fault))
        return log_rows_skip(rows, row, &fault, error);
    if (*phase && !recording_phase(reader->recording, phase, &reading.phase, error))
        return log_locate_error(reader, error);
    for (int series = 0; series < rows->layout.series_count; series++) {
        reading.power_w = powers_w[series];
        if (!add_reading(rows, row, series, reading, error))
            return false;
    }
    if (!check_restart(rows, row, reading.time_s, error))
        return false;
    rows->count++;
    return true;
}

/* The values of a column such as "gpu" that holds utilisation come far from equally often. */
static bool is_uneven(const struct recording *recording)
{
    int rare = 0;
    long most = 0;

    for (int gpu = 0; gpu < recording->gpus.count; gpu++)
        most = recording->tracks[gpu].count > most ? recording->tracks[gpu].count : most;
    for (int gpu = 0; gpu < recording->gpus.count; gpu++)
        rare += 3 * recording->tracks[gpu].count < most;
    return rare > 2 && 3 * rare > recording->gpus.count;
}

static void check_gpus(struct log_rows *rows)
{
    struct layout *layout = &rows->layout;
    const struct gpu_splitter *splitter = &rows->splitter;
    const struct track *first = rows->reader->recording->tracks;
    bool is_one_gpu = splitter->gpus <= 1 && layout->sample->header.count && !first->clashes;

    if (layout->turns &&
        !(layout->turns_are_numbered ? splitter->gpus == layout->turns : is_one_gpu))
        doubt_label(rows, layout->turns_column, "tells the rows apart");
    else if (layout->passed_column >= 0 && splitter->gpus == 1 && 2 * first->clashes > first->count)
        doubt_label(rows, layout->passed_column, "differs among rows of one time");
    if (layout->gpu_is_guessed && is_uneven(rows->reader->recording) &&
        layout_doubt(layout,
                     "the numbers in column %d come too unevenly to be GPUs (--gpu-column says "
                     "that they are)",
                     layout->column[ROLE_GPU] + 1))
        layout_suggest(layout, "--gpus 1");
    if (splitter->likely_gpus &&
        layout_doubt(
            layout,
            "the times do not part the rows into rounds, and no column says of how many GPUs "
            "they are (--gpus 1 says of one)"))
        layout_suggest(layout, "--gpus %d", splitter->likely_gpus);
    if (splitter->gpus > 1 && !splitter->given_gpus)
        warn(rows->reader->warnings,
             "there is no GPU index, so the bursts of %d rows are taken as %d GPUs (set --gpus)",
             splitter->gpus, splitter->gpus);
}

static void check_times(struct log_rows *rows)
{
    const struct log_reader *reader = rows->reader;
    const struct track *track = reader->recording->tracks;
    struct layout *layout = &rows->layout;
    double interval_s = track_interval_s(track);
    bool dated = !reader->calendar.undated;

    if (isnan(interval_s) && rows->count > reader->recording->gpus.count &&
        layout->column[ROLE_TIME] >= 0 && !rows->rises)
        layout_doubt(layout, "the time in column %d never moves (remove it, and set --interval)",
                     layout->column[ROLE_TIME] + 1);
    if (!layout->time_is_bare)
        return;
    if (interval_s > (dated ? LONGEST_DATED_INTERVAL_S : LONGEST_INTERVAL_S)) {
        layout_doubt(layout, "the times have no unit, and as %s the readings would be %s apart",
                     dated ? "dates" : "seconds", phrase_of_time(interval_s).text);
        layout_suggest(layout, "--time-unit %s", likely_time_unit(interval_s));
    } else if (!dated && interval_s > USUAL_INTERVAL_S && layout->time_is_whole) {
        layout_doubt(layout, "the times have no unit, and go up by %g, which could be s or ms",
                     interval_s);
        layout_suggest(layout, "--time-unit s");
    } else if (!dated && interval_s > USUAL_INTERVAL_S) {
        warn(reader->warnings,
             "the times have no unit, and are taken as seconds (set --time-unit)");
    }
}

bool log_rows_finish(struct log_rows *rows, struct error *error)
{
    struct log_reader *reader = rows->reader;

    if (!gpu_splitter_finish(&rows->splitter, reader->recording, error) ||
        !recording_tidy(reader->recording, reader->warnings, error))
        return false;
    if (reader->recording->gpus.count == 0 || reader->bad_lines > reader->readings)
        return true; /* which is refused for its own cause */
    if (rows->layout.summed)
        warn(reader->warnings,
             "the heading says that the power is a total, which counts as one GPU");
    check_gpus(rows);
    check_times(rows);
    return layout_is_settled(&rows->layout, error) || fail_at(error, "%s", reader->stream->path);
}
