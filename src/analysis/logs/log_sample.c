/*
 * The first lines are split in each dialect, and the one that fits best is kept. Rows are the lines
 * that hold a number or a time, and the header is the best line above them that holds neither.
 */
#include "analysis/logs/log_sample.h"

#include <ctype.h>
#include <strings.h>

#include "analysis/logs/log_heading.h"
#include "analysis/logs/log_reader.h"

enum { LINES_MAX = 600, ROWS_IN_ROUND_MAX = 16, MANY_ROWS = 20 };

const char *cell_unit(const char *cell)
{
    cell += *cell == '-';
    if (!is_digit(cell[*cell == '.']))
        return NULL;
    cell += strspn(cell, DIGITS ".,");
    if ((*cell == 'e' || *cell == 'E') && strspn(cell + 1, "+-" DIGITS) > 0)
        cell += 1 + strspn(cell + 1, "+-" DIGITS);
    cell += text_space_length(cell);
    return strpbrk(cell, DIGITS " ,;:|\t") || strlen(cell) > strlen("milliseconds") ? NULL : cell;
}

bool has_clock(const char *text)
{
    for (const char *at = strchr(text, ':'); at; at = strchr(at + 1, ':'))
        if (at > text && is_digit(at[-1]) && strspn(at + 1, DIGITS) == 2 && at[3] == ':' &&
            is_digit(at[4]) &&
            !(at - text >= 4 && strspn(at - 4, DIGITS) == 4 && text_starts_with(at - 4, "0000")))
            return true;
    return false;
}

bool cell_is_missing(const char *cell)
{
    return !*cell || (*cell == '[' && !is_digit(cell[1])) ||
           text_is_among(cell, " - N/A NA NaN null None undefined ERR! #N/A ", false);
}

static bool belong_together(const char *cell, const char *next)
{
    static const char units[] =
        " W mW uW kW J mJ % MHz MiB MB GB C s ms us \u00b5s ns sec AM PM UTC ";

    if (!is_digit(*next))
        return is_digit(*cell) && text_is_among(next, units, true);
    if (!is_digit(*cell))
        return strcmp(cell, "GPU") == 0 && strspn(next, DIGITS ":") == strlen(next);
    return strchr(next, ':') && !strchr(cell, ':') && strpbrk(cell, "-/");
}

/* Lines that a script has printed set their cells off with punctuation too. */
static void join_words(struct record *record)
{
    int kept = 0;

    for (int i = 0; i < record->count; i++) {
        char *cell = record->cells[i], *end = cell + strlen(cell);

        while (end > cell + 1 && strchr(is_digit(*cell) ? ",;:" : ",;", end[-1]))
            *--end = '\0';
        if (kept == 0 || !belong_together(record->cells[kept - 1], cell)) {
            record->cells[kept++] = cell;
            continue;
        }
        char *joint = strchr(record->cells[kept - 1], '\0');
        *joint = ' ';
        memmove(joint + 1, cell, (size_t)(end - cell) + 1);
    }
    record->count = kept;
}

/* A comma is a decimal mark between the two halves of a cell that holds nothing else but a unit. */
static void mark_decimals(char *line)
{
    for (char *cell = line; cell; cell = strstr(cell, ", ")) {
        bool first = cell == line;
        char *comma = cell += first ? 0 : 2, *end;

        comma += strspn(comma, DIGITS);
        end = comma + (*comma == ',');
        end += strspn(end, DIGITS);
        if (comma > cell && end > comma + 1 &&
            (*end == ' ' || (!first && (!*end || text_starts_with(end, ", ")))))
            *comma = '.';
        cell += first && *cell;
    }
}

bool dialect_split(struct dialect dialect, char *line, struct record *record)
{
    struct splitter splitter = {line, 1, dialect.delimiter};
    bool joins = dialect.delimiter == ' ' && !strchr(line, '"');

    if (dialect.decimal_commas && *line)
        mark_decimals(line);
    /* Brackets hold a unit in a header, but in a printed row they only set cells off. */
    for (char *at = joins && (is_digit(*line) || has_clock(line)) ? strpbrk(line, "[]()") : NULL;
         at; at = strpbrk(at, "[]()"))
        *at = ' ';
    if (!record_next(&splitter, record))
        return false;
    if (joins)
        join_words(record);
    return true;
}

struct line {
    struct record record;
    bool is_comment, is_stamp;
    int values;   /* numbers and times */
    int measures; /* those that are more than a small whole number, and so are no heading */
    int watts, points;
    int muddled; /* cells that start as a value, and go on */
};

/* The first lines in one dialect. */
struct attempt {
    const struct log_options *options;
    struct dialect dialect;
    int count, width, rows, stamps, points, clocks;
    int widths[CELLS_MAX + 1]; /* the rows that have each */
    int header;                /* or -1 */
    struct line lines[LINES_MAX];
    char text[]; /* a copy of them, which is split */
};

static void count_values(struct line *line)
{
    for (int i = 0; i < line->record.count; i++) {
        const char *cell = line->record.cells[i], *unit = cell_unit(cell);
        bool is_value = unit ? strlen(unit) <= 4 : timestamp_is_valid(cell);

        line->values += is_value;
        line->measures += is_value && (strlen(cell) > 2 || cell[strspn(cell, DIGITS)]);
        line->points += unit && strchr(cell, '.');
        line->watts += unit && unit_find(WATTS, unit);
        line->muddled += !is_value && !unit && is_digit(cell[*cell == '[']);
    }
}

static bool is_row(const struct line *line)
{
    return line->values > 0 && !line->is_comment && !line->is_stamp;
}

/* In a table that is laid out in columns, a single blank may lie within a heading: "Mem Used". */
static void join_headings(struct record *record, int width)
{
    bool joins[CELLS_MAX] = {0};
    int count = record->count, kept = 0;

    for (int i = 1; i < record->count; i++)
        count -= joins[i] = strchr(record->cells[i - 1], '\0') + 1 == record->cells[i];
    if (count != width || count == 1)
        return;
    for (int i = 0; i < record->count; i++)
        if (joins[i])
            record->cells[i][-1] = ' ';
        else
            record->cells[kept++] = record->cells[i];
    record->count = kept;
}

/* A line without its end may be cut short, so it counts only if there is little else. */
static void split_lines(struct attempt *attempt, const char *head, size_t size)
{
    int *widths = memset(attempt->widths, 0, sizeof attempt->widths);
    char *rest = memcpy(attempt->text, head, size);

    rest[size] = '\0';
    attempt->count = attempt->width = attempt->rows = attempt->stamps = attempt->points =
        attempt->clocks = 0;
    for (char *text; (text = strsep(&rest, "\n")) && (rest || attempt->rows < 2);) {
        struct line *line = &attempt->lines[attempt->count++];

        attempt->clocks += *text != '#' && has_clock(text);
        line->is_comment = record_is_comment(text);
        line->is_stamp = log_is_stamp(text, strlen(text));
        line->values = line->measures = line->points = line->watts = line->muddled = 0;
        if (dialect_split(attempt->dialect, text + strspn(text, "#") * line->is_comment,
                          &line->record))
            count_values(line);
        attempt->stamps += line->is_stamp;
        attempt->rows += is_row(line);
        attempt->points += is_row(line) && (line->points || line->watts > 1);
        widths[line->record.count] += is_row(line);
    }
    for (int width = 1; width <= CELLS_MAX; width++)
        attempt->width =
            widths[width] >= max_int(widths[attempt->width], 1) ? width : attempt->width;
    for (int i = 0; i < attempt->count && attempt->dialect.delimiter == ' '; i++)
        if (!attempt->lines[i].values)
            join_headings(&attempt->lines[i].record, attempt->width);
}

/* Whether most rows below a line have a number, or a missing one, in a column. */
static bool is_filled(const struct attempt *attempt, int above, int column)
{
    int balance = 0;

    for (int i = above + 1; i < attempt->count; i++) {
        const char *cell = record_cell(&attempt->lines[i].record, column);
        balance += !is_row(&attempt->lines[i])                ? 0
                   : cell_unit(cell) || cell_is_missing(cell) ? 1
                                                              : -1;
    }
    return balance > 0;
}

static bool has_row_within(const struct attempt *attempt, int above, int lines)
{
    for (int i = above + 1; i <= above + lines && i < attempt->count; i++)
        if (is_row(&attempt->lines[i]) && attempt->lines[i].record.count == attempt->width)
            return true;
    return false;
}

enum { NAMES_POWER = 1 << 20, KNOWN_HEADING = 1 << 10 };

/* 0 for a line that is no header. A comment, or words between blanks, is more often a sentence. */
static int rate_header(const struct attempt *attempt, int at)
{
    const struct line *line = &attempt->lines[at];
    const struct log_options *options = attempt->options;
    bool blanks = attempt->dialect.delimiter == ' ', power = false;
    int count = line->record.count, known = 0;

    if (line->measures || line->values == count || (blanks && count != attempt->width) ||
        (count == 1) != (attempt->width == 1) ||
        (count == 1 && strpbrk(*line->record.cells, ",;\t|")))
        return 0;
    for (int i = 0; i < count; i++) {
        const char *cell = line->record.cells[i];
        bool named = column_is_among(&options->power_columns, cell, -1);
        enum role role = named ? ROLE_POWER : heading_read(cell, false).role;

        if (blanks && text_is_among(cell, " of for the in over log with and at on ", false))
            return 0;
        known += role != ROLE_NONE || column_is_among(&options->time_column, cell, -1);
        power = power || (role == ROLE_POWER && is_filled(attempt, at, i));
    }

    bool may_be_sentence = line->is_comment || (blanks && power);
    if (may_be_sentence && (!power || known < min_int(count, 2)))
        return 0;
    if (!known && (line->values || !has_row_within(attempt, at, 3)))
        return 0;
    /* Under too few headings only decimal commas leave them right, which settling then reports. */
    if (count < attempt->width && (known < 2 || attempt->points))
        return 0;
    return NAMES_POWER * power + KNOWN_HEADING * known + count;
}

/* Rows of the usual width may stand above a header only if it names power. */
static int find_header(struct attempt *attempt)
{
    int best = 0, rows = 0;

    attempt->header = -1;
    for (int at = 0; at < attempt->count && 2 * rows < attempt->rows; at++) {
        const struct line *line = &attempt->lines[at];
        int rating = rate_header(attempt, at);

        if (rating > best && (rows == 0 || rating >= NAMES_POWER)) {
            best = rating;
            attempt->header = at;
        }
        rows += !rating && is_row(line) && line->record.count == attempt->width;
        if (rows && best >= NAMES_POWER)
            break;
    }
    return best;
}

static int rate_attempt(struct attempt *attempt)
{
    int header = find_header(attempt), rows = 0, watts = 0, muddled = 0;
    int named = header ? attempt->lines[attempt->header].record.count : 0;
    for (const struct line *line = attempt->lines; line < attempt->lines + attempt->count; line++) {
        bool counts = !line->is_comment && !line->is_stamp && (line->values || line->muddled);

        rows += counts;
        watts += counts && line->watts;
        muddled += counts && line->muddled;
    }

    const bool merits[] = {
        attempt->rows > 0,     header >= NAMES_POWER && named >= attempt->width,
        header >= NAMES_POWER, 2 * watts > rows,
        attempt->width > 1,    header >= KNOWN_HEADING,
        2 * muddled < rows,    named == attempt->width,
    };
    return rank_by(merits, COUNT_OF(merits));
}

/* A damaged row must not change what a column seems to hold. */
static bool is_usual(const struct attempt *attempt, const struct line *row)
{
    return attempt->widths[row->record.count] > max_int(attempt->rows / 50, attempt->rows > 4);
}

static void keep_rows(const struct attempt *attempt, struct log_sample *sample)
{
    const struct line *next = &attempt->lines[attempt->header + 1];
    bool strict = attempt->header < 0 || attempt->dialect.delimiter == ' ';

    sample->dialect = attempt->dialect;
    sample->header_line = attempt->header + 1;
    sample->width = attempt->width;
    sample->has_clocks = attempt->clocks > 2;
    sample->stamped = attempt->stamps > 2 && attempt->rows <= ROWS_IN_ROUND_MAX * attempt->stamps;
    if (attempt->header >= 0)
        sample->header = next[-1].record;
    if (attempt->header >= 0 && attempt->header + 1 < attempt->count && !next->values &&
        (!strict || next->record.count == attempt->width))
        sample->units = next->record;
    for (; next < attempt->lines + attempt->count && sample->rows < SAMPLE_ROWS_MAX; next++)
        if (is_row(next) &&
            (next->record.count == attempt->width || (!strict && is_usual(attempt, next))))
            sample->records[sample->rows++] = next->record;
}

bool sample_take(const char *head, const struct log_options *options, struct arena *arena,
                 struct log_sample *sample)
{
    static const struct dialect dialects[] = {{',', true},   {',', false}, {';', false},
                                              {'\t', false}, {'|', false}, {' ', false}};
    const struct dialect *best = dialects;
    size_t size = 0;
    int most = -1;

    for (int lines = 1; lines < LINES_MAX && head[size]; size++)
        lines += head[size] == '\n';

    struct attempt *attempt = arena_alloc(arena, 1, sizeof *attempt + size + 1);
    *sample = (struct log_sample){.records = NEW(arena, struct record, SAMPLE_ROWS_MAX)};
    if (arena->failed)
        return false;
    attempt->options = options;
    for (int i = 0, widths[COUNT_OF(dialects)]; i < COUNT_OF(dialects); i++) {
        attempt->dialect = dialects[i];
        split_lines(attempt, head, size);
        widths[i] = attempt->width;

        int rating = rate_attempt(attempt);
        if (rating > most || (i == 1 && widths[0] == widths[1])) {
            most = rating;
            best = &dialects[i];
        }
    }
    attempt->dialect = *best;
    split_lines(attempt, head, size);
    find_header(attempt);
    keep_rows(attempt, sample);
    return true;
}

bool sample_is_power_table(const char *head)
{
    SCRATCH(scratch);
    const struct log_options none = {0};
    struct log_sample sample;

    if (!sample_take(head, &none, &scratch, &sample) || sample.rows < MANY_ROWS ||
        !is_digit(*sample_cell(&sample, 0, 0)))
        return false;
    for (int column = 0; column < sample.width; column++) {
        const char *unit = cell_unit(sample_cell(&sample, 0, column));

        if (unit &&
            heading_read(record_cell(&sample.header, column), unit_find(WATTS, unit)).role ==
                ROLE_POWER)
            return true;
    }
    return false;
}
