/* Power logs that are lines of a table: from `nvidia-smi --query-gpu`, Grafana or a script. */
#include "analysis/logs/log_forms.h"

#include <strings.h>

#include "analysis/logs/log_rows.h"

struct table_reader {
    struct log_sample sample;
    struct log_rows *rows;
    struct record record;
    char *header; /* its line as written, or NULL */

    /* The shape of the previous row, to recognise one that is cut short. */
    int last_count;
    char last_ending;
};

/*
 * The fast path for a long log's usual rows: a timestamp in the same second as the last, a GPU, and
 * a plain number of watts. It changes no text, so any other row is left to the general reader.
 */
struct fast_reading {
    double time_s, power_w;
};

static bool fast_path_suits(const struct layout *layout)
{
    const struct dialect dialect = layout->sample->dialect;

    for (int role = ROLE_DATE; role < ROLE_POWER; role++)
        if (role != ROLE_GPU && layout->column[role] >= 0)
            return false;
    return layout->column[ROLE_TIME] >= 0 && layout->series_count == 1 &&
           layout->decimal_mark == '.' && dialect.delimiter != ' ' && !dialect.decimal_commas &&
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
    text = take_decimal(text, '.', power_w);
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
    const char delimiter = layout->sample->dialect.delimiter;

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

/*
 * A row in a new second takes the general path, which checks for a restart. So does the last piece
 * of a file, whose rows show if the last one is cut short.
 */
static bool read_fast_rows(struct log_rows *rows, struct error *error)
{
    struct log_reader *reader = rows->reader;
    struct stream *stream = reader->stream;
    struct recording *recording = reader->recording;
    bool indexed = rows->names_gpus;

    while (rows->count > 0 && !stream->ended) {
        int gpu = log_likely_gpu(reader);
        struct fast_reading row = {0};
        const char *next =
            fast_row(&rows->layout, &reader->calendar, indexed ? recording->gpus.items[gpu] : "",
                     stream->at, stream->end, &row);
        if (!next || row.power_w > GPU_MOST_W)
            break;

        if (indexed ? !track_add_power(&recording->tracks[gpu], row.time_s, row.power_w, error)
                    : !gpu_splitter_add(
                          &rows->splitter, recording,
                          (struct power_reading){row.time_s, row.power_w, .counted_j = NAN}, error))
            return false;
        stream->at += next - stream->at;
        stream->line++;
        reader->readings++;
        reader->last_gpu = gpu;
    }
    return true;
}

/* Only as many cells as are read are split off, where that is safe. */
static bool split(struct table_reader *table, char *line, bool whole)
{
    const struct dialect dialect = table->sample.dialect;

    if (whole || dialect.delimiter == ' ' || dialect.decimal_commas || *line == '#' ||
        strchr(line, '"'))
        return dialect_split(dialect, line, &table->record);
    record_split_plain(line, dialect.delimiter, table->rows->layout.width, &table->record);
    return table->record.count > 0;
}

static char ending_of(const struct record *record)
{
    const char *cell = record->cells[record->count - 1];
    char last = cell[strlen(cell) - 1];

    return (char)(is_digit(last) ? '0' : last);
}

/* Many files lack a last line end, so that alone does not show a row to be cut short. */
static bool take_row(struct table_reader *table, const struct stream *stream, struct error *error)
{
    const struct record *record = &table->record;
    static const struct error cut = {.text = "the row is cut short"};

    if (stream->cut && table->last_count > 0 &&
        (record->count < table->last_count || ending_of(record) != table->last_ending))
        return log_rows_skip(table->rows, record, &cut, error);

    long count = table->rows->count;
    if (!log_rows_take(table->rows, record, error))
        return false;
    if (stream->ended && table->rows->count > count) {
        table->last_count = record->count;
        table->last_ending = ending_of(record);
    }
    return true;
}

/* A log that was started again with other columns has a new header. */
static bool is_other_header(const struct table_reader *table)
{
    const struct record *row = &table->record;
    bool differs = false, is_header = false;

    for (int i = 0; i < row->count && table->header; i++) {
        enum role role =
            strlen(row->cells[i]) > 3 ? heading_read(row->cells[i], false).role : ROLE_NONE;

        if (is_digit(*row->cells[i]))
            return false;
        differs |= strcasecmp(row->cells[i], record_cell(&table->sample.header, i)) != 0;
        is_header |= role == ROLE_TIME || role == ROLE_POWER;
    }
    return differs && is_header && row->count > 1 && table->sample.dialect.delimiter != ' ';
}

/* In a table that has a column of times, a line that is only a time says nothing. */
static bool take_stamp(const struct table_reader *table, const char *line)
{
    const struct log_rows *rows = table->rows;

    if (rows->layout.column[ROLE_TIME] < 0 && table->sample.stamped)
        return log_take_stamp(rows->reader, line, strlen(line));
    return (rows->layout.column[ROLE_TIME] < 0 || !strchr(line, table->sample.dialect.delimiter)) &&
           !rows->reader->stream->cut && log_is_stamp(line, strlen(line));
}

static bool take_line(struct table_reader *table, char *line, struct error *error)
{
    struct log_reader *reader = table->rows->reader;
    const struct stream *stream = reader->stream;

    if (take_stamp(table, line) || stream->line < table->sample.header_line)
        return true;
    if (stream->line == table->sample.header_line)
        return (table->header = CLONE(reader->arena, line, strlen(line) + 1)) || fail_memory(error);
    if ((table->header && *line == *table->header && strcmp(line, table->header) == 0) ||
        !split(table, line, stream->ended))
        return true;

    long count = table->rows->count;
    return take_row(table, stream, error) &&
           (table->rows->count > count || !is_other_header(table) ||
            log_refuse(reader, error,
                       "the columns change here (split the file, and give both parts)"));
}

bool log_table_read(struct log_reader *reader, struct error *error)
{
    struct stream *stream = reader->stream;
    struct table_reader *table = NEW(reader->arena, struct table_reader, 1);
    char *line;

    if (!stream->at[strspn(stream->at, " \t\n")])
        return refuse(error, "%s: is empty", stream->path);
    if (!table || !sample_take(stream->at, reader->options, reader->arena, &table->sample))
        return fail_memory(error);
    table->rows = log_rows_begin(reader, &table->sample, error);
    if (!table->rows)
        return false;

    bool fast = fast_path_suits(&table->rows->layout);
    while ((!fast || read_fast_rows(table->rows, error)) && stream_line(stream, &line, error)) {
        if (!line)
            return log_rows_finish(table->rows, error);
        if (!take_line(table, line, error))
            return false;
    }
    return false;
}
