/*
 * A run's own power.csv. It has a counter, rows without a reading, and perhaps rows that a full
 * disk has cut short and joined to later ones.
 */
#include "analysis/logs/log_forms.h"

#include "tables/table.h"

#define MOST_W 5000 /* beyond which a row is damaged */
#define LATEST_S 1e10

enum { TIME, GPU, POWER, COUNTER, UTILISATION, REASONS, PHASE, COLUMNS };

static const struct column columns[COLUMNS] = {
    [TIME] = {"timestamp", .dimension = SECONDS},
    [GPU] = {"gpu", .text = true},
    [POWER] = {"power_w", .dimension = WATTS},
    [COUNTER] = {"energy_j", .dimension = JOULES},
    [UTILISATION] = {"utilisation", .dimension = NUMBER, .optional = true},
    [REASONS] = {"clock_reasons", .dimension = WHOLE, .optional = true},
    [PHASE] = {"phase", .text = true, .optional = true},
};

struct own_gpu {
    double row_s;     /* the time of its latest row; 0 before the first */
    double counter_j; /* at its latest reading, if it `counts` */
    bool counts;
};

struct own_log {
    struct log_reader *reader;
    struct splitter splitter;
    struct header header;
    int header_cells;
    struct record record;
    struct own_gpu gpus[RECORDING_GPUS_MAX];
};

bool log_own_recognise(const struct stream *stream)
{
    return text_starts_with(stream->at, "timestamp,gpu,power_w,energy_j,core_mhz,memory_mhz,");
}

/* A split line lacks the empty cells at its end. A line whose quote is left open has none. */
static int count_cells(const char *line, char delimiter)
{
    bool quoted = false;
    int count = 1;

    for (; *line; line++) {
        quoted ^= *line == '"';
        count += !quoted && *line == delimiter;
    }
    return quoted ? 0 : count;
}

static const char *cell(const struct own_log *log, int column)
{
    return record_cell(&log->record, log->header.position[column]);
}

/* NAN for an empty cell, or one that is damaged. */
static double number(const struct own_log *log, int column)
{
    const char *text = cell(log, column);
    double value;

    if (!*text)
        return NAN;

    const char *rest = take_decimal(text, strchr(text, ',') ? ',' : '.', &value);
    struct error unused;

    return (rest && !*rest) || quantity_parse(text, columns[column].dimension, &value, &unused)
               ? value
               : NAN;
}

/* An empty counter is a break in the count. Figures that no GPU gives are left out. */
static bool add_reading(const struct own_log *log, struct own_gpu *gpu, struct track *track,
                        struct power_reading reading, struct error *error)
{
    double total_j = number(log, COUNTER), rise_j = gpu->counts ? total_j - gpu->counter_j : NAN;
    double reasons = number(log, REASONS);

    if (reading.power_w > MOST_W ||
        rise_j > MOST_W * (fabs(reading.time_s - track->last_s) + LEAST_GAP_S))
        return true;
    if (isnan(reading.power_w)) {
        track->unread_s += gpu->row_s > 0 ? greater(reading.time_s - gpu->row_s, 0) : 0;
        gpu->row_s = reading.time_s;
        return true;
    }
    reading.counted_j = rise_j >= 0 ? rise_j : NAN;
    reading.utilisation = number(log, UTILISATION);
    reading.has_utilisation = reading.utilisation <= 1;
    if (!isnan(reasons))
        reading.limit = (long)reasons & POWER_LIMIT_BITS ? POWER_LIMITED : NOT_LIMITED;
    *gpu = (struct own_gpu){reading.time_s, total_j, !isnan(total_j)};
    return track_add(track, reading, error);
}

/* Two rows that were joined have another number of cells, or two values in one of them. */
static bool take_row(struct own_log *log, int cells, struct error *error)
{
    struct log_reader *reader = log->reader;
    struct recording *recording = reader->recording;
    struct power_reading reading = {number(log, TIME), number(log, POWER), .counted_j = NAN};
    const char *name = cell(log, GPU), *phase = cell(log, PHASE);
    struct error fault;
    int gpu;

    if (cells != log->header_cells || !(reading.time_s <= LATEST_S) || !*name ||
        strstr(name + 1, "GPU-") || (isnan(reading.power_w) && *cell(log, POWER))) {
        error_set(&fault, true, "the row was cut short, as by a full disk");
        return log_skip_line(reader, false, &fault, error);
    }
    reader->readings++;
    reader->calendar.undated |= reading.time_s < EARLIEST_DATE_S;
    phase += *phase == '\''; /* our guard for spreadsheets */
    return ((!*phase || recording_phase(recording, phase, &reading.phase, error)) &&
            recording_gpu(recording, name, &gpu, error) &&
            add_reading(log, &log->gpus[gpu], &recording->tracks[gpu], reading, error)) ||
           log_locate_error(reader, error);
}

bool log_own_read(struct log_reader *reader, struct error *error)
{
    struct stream *stream = reader->stream;
    struct own_log *log = NEW(reader->arena, struct own_log, 1);
    char *line;

    if (!log)
        return fail_memory(error);
    log->reader = reader;
    log->splitter = (struct splitter){stream->at, .line = 1};
    if (!header_find(&log->splitter, columns, COLUMNS, &log->header, error))
        return refuse(error, "%s: there are no power readings under a whole header", stream->path);
    long header_line = log->splitter.line - 1;
    while (stream_line(stream, &line, error)) {
        if (!line)
            return true;

        int cells = count_cells(line, log->splitter.delimiter);
        reader->recording->cut_short = stream->cut;
        log->splitter.at = line;
        if (stream->line <= header_line)
            log->header_cells = cells;
        else if (record_next(&log->splitter, &log->record) &&
                 (is_digit(*cell(log, TIME)) ||
                  !header_is_repeated(&log->header, columns, COLUMNS, &log->record)) &&
                 !take_row(log, cells, error))
            return false;
    }
    return false;
}
