#include "analysis/logs/log_sample.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/quantity.h"
#include "base/text.h"
#include "tables/timestamp.h"

static bool starts_number(const char *cell)
{
    return isdigit((unsigned char)cell[*cell == '.']);
}

static bool belong_together(const char *cell, const char *next, bool joins_dates)
{
    if (!starts_number(next))
        return starts_number(cell) && text_is_among(next, " W mW kW % MHz MiB AM PM UTC ", true);
    if (!starts_number(cell))
        return text_is_among(cell, " GPU GPU-I GPU-CI Switch CPU ", true);
    return joins_dates && strchr(next, ':') && !strchr(cell, ':') && strpbrk(cell, "-/");
}

bool log_split(char *line, char delimiter, bool joins_dates, struct record *record)
{
    struct splitter splitter = {line, 1, delimiter};
    bool joins = delimiter == ' ' && !strchr(line, '"');
    int kept = 1;

    if (!record_next(&splitter, record))
        return false;
    for (int i = 1; joins && i < record->count; i++) {
        char *last = record->cells[kept - 1], *end = last + strlen(last);

        if (belong_together(last, record->cells[i], joins_dates)) {
            *end = ' ';
            memmove(end + 1, record->cells[i], strlen(record->cells[i]) + 1);
        } else {
            record->cells[kept++] = record->cells[i];
        }
    }
    record->count = joins ? kept : record->count;
    return true;
}

char *log_copy_line(const char *text, struct arena *arena)
{
    size_t length = strcspn(text, "\n");
    char *line = NEW(arena, char, length + 1);

    return line ? memcpy(line, text, length) : NULL;
}

static bool has_number(const struct record *record)
{
    for (int i = 0; i < record->count; i++)
        if (starts_number(record->cells[i]))
            return true;
    return false;
}

bool sample_take(const char *text, char delimiter, bool joins_dates, struct arena *arena,
                 struct log_sample *sample)
{
    *sample = (struct log_sample){.records = NEW(arena, struct record, SAMPLE_ROWS_MAX)};
    for (int lines = 0; *text && lines < 2 * SAMPLE_ROWS_MAX && sample->rows < SAMPLE_ROWS_MAX;
         lines++) {
        size_t length = strcspn(text, "\n");
        char *line = log_copy_line(text, arena);

        if (arena->failed || (!text[length] && sample->rows > 1))
            break;
        struct record *record = &sample->records[sample->rows];
        if (log_split(line, delimiter, joins_dates, record) && has_number(record)) {
            sample->width = max_int(sample->width, record->count);
            sample->rows++;
        }
        text += length + (text[length] == '\n');
    }
    return !arena->failed;
}

const char *sample_cell(const struct log_sample *sample, int row, int column)
{
    const struct record *record = &sample->records[row];

    return column >= 0 && column < record->count ? record->cells[column] : "";
}

bool cell_is_missing(const char *cell)
{
    static const char *const words[] = {"", "-", "N/A", "NA", "NaN", "null", "None", "undefined"};

    for (int i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(cell, words[i]) == 0)
            return true;
    return *cell == '[';
}

static bool names_gpu(const char *cell)
{
    return text_starts_with(cell, "GPU") || text_starts_with(cell, "00000000:");
}

/* Whether the cells are 0 to n, or any other rising indices, again and again from anywhere. */
static bool cycles(const struct log_sample *sample, int column)
{
    const char *first = sample_cell(sample, 0, column);
    int period = 1, falls = 0;

    for (; period < sample->rows; period++) {
        const char *cell = sample_cell(sample, period, column);
        if (strcmp(cell, first) == 0)
            break;
        falls +=
            strtol(cell, NULL, 10) <= strtol(sample_cell(sample, period - 1, column), NULL, 10);
        if (strlen(cell) > 2 || strspn(cell, "0123456789") != strlen(cell) || falls > 1)
            return false;
    }
    for (int row = period; row < sample->rows; row++)
        if (strcmp(sample_cell(sample, row, column), sample_cell(sample, row - period, column)) !=
            0)
            return false;
    return period > 1 && 2 * period <= sample->rows;
}

static void count_number(const char *cell, struct column_traits *traits)
{
    size_t digits = strspn(cell, "0123456789");
    const char *unit = cell + strspn(cell, "0123456789., ");
    char mark = quantity_decimal_mark(cell);

    traits->numbers++;
    traits->wholes += !cell[digits];
    traits->in_watts += unit_find(WATTS, unit) != NULL;
    traits->two_decimals += cell[digits] == '.' && strlen(cell + digits) == 3;
    traits->timestamps += !*unit && digits >= 10 && digits % 3 == 1 && *cell == '1';
    traits->thousands += !*unit && strtod(cell, NULL) > 5000;
    traits->point |= mark == '.';
    traits->comma |= mark == ',';
}

struct column_traits sample_traits(const struct log_sample *sample, int column)
{
    struct column_traits traits = {.serial_days = true};

    for (int row = 0; row < sample->rows; row++) {
        const char *cell = sample_cell(sample, row, column);
        const char *before = sample_cell(sample, max_int(row - 1, 0), column);

        if (timestamp_is_valid(cell))
            traits.timestamps++;
        else if (starts_number(cell))
            count_number(cell, &traits);
        traits.missing += cell_is_missing(cell);
        traits.changes += strcmp(cell, before) != 0;
        double value = strtod(cell, NULL), step = value - strtod(before, NULL);
        traits.falls += step < 0;
        traits.most = fmax(traits.most, value);
        traits.serial_days &= value > 36500 && value < 73000 && fabs(step) < 0.001;
        for (int earlier = 0; earlier < row && !traits.repeats; earlier++)
            traits.repeats = strcmp(cell, sample_cell(sample, earlier, column)) == 0;
    }
    traits.rises = traits.changes && !traits.falls;
    traits.serial_days &= traits.changes && traits.point;
    traits.names_gpus =
        sample->rows > 0 && (names_gpu(sample_cell(sample, 0, column)) || cycles(sample, column));
    return traits;
}
