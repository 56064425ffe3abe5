/*
 * Each line near the top is tried as the header at each delimiter, and counts as one if it names a
 * column of power that the rows below fill with numbers. A log with no such line is read by the
 * look of its values, as nvidia-smi writes them.
 */
#include "formats/log_layout.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"
#include "formats/header.h"
#include "formats/log_sample.h"

enum { SEARCHED_LINES = 60, TITLES_MAX = 300 };

#define NO_POWER "no column holds power readings (log power.draw, or set --power-column)"

static const char delimiters[] = ",;\t| ";

/* One way to read the log. */
struct guess {
    const struct log_options *options;
    struct layout *layout;
    struct warnings warnings;
    struct record header; /* empty without one */
    struct log_sample sample;
    int width;
    struct heading headings[CELLS_MAX];
    struct column_traits traits[CELLS_MAX];
};

bool cell_is_missing(const char *cell)
{
    static const char *const words[] = {"", "-", "N/A", "NA", "NaN", "null", "None", "undefined"};

    for (int i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(cell, words[i]) == 0)
            return true;
    return *cell == '[';
}

bool layout_split(const struct layout *layout, char *line, bool whole, struct record *record)
{
    if (whole || layout->delimiter == ' ' || *line == '#' || strchr(line, '"'))
        return log_split(line, layout->delimiter, layout->column[ROLE_DATE] < 0, record);
    record_split_plain(line, layout->delimiter, layout->width, record);
    return record->count > 0;
}

static const char *heading_of(const struct guess *guess, int column)
{
    return column < guess->header.count ? guess->header.cells[column] : "";
}

/* A name may leave out the heading's unit. */
static bool is_named(const struct guess *guess, int column, const char *name)
{
    const char *heading = heading_of(guess, column);
    char plain[SERIES_NAME_SIZE], *end;

    if (strtol(name, &end, 10) == column + 1 && !*end)
        return true;
    text_format(plain, sizeof plain, "%.*s", (int)strcspn(heading, "[("), heading);
    return *heading && (strcmp(heading, name) == 0 || names_match(plain, name));
}

/* Gives a role to the column that an option names, above any that only its heading suggests. */
static bool appoint(struct guess *guess, const char *name, enum role role, struct error *error)
{
    for (int column = 0; name && column < guess->width; column++)
        if (is_named(guess, column, name)) {
            struct heading *heading = &guess->headings[column];
            *heading = heading->role == role ? *heading : (struct heading){.role = role};
            heading->rank = 100;
            return true;
        }
    return !name || refuse(error, "there is no column \"%.60s\"", name);
}

static bool obey_options(struct guess *guess, struct error *error)
{
    const struct log_options *options = guess->options;

    for (int i = 0; i < options->power_column_count; i++)
        if (!appoint(guess, options->power_columns[i], ROLE_POWER, error))
            return false;
    return appoint(guess, options->time_column, ROLE_TIME, error) &&
           appoint(guess, options->gpu_column, ROLE_GPU, error) &&
           appoint(guess, options->phase_column, ROLE_PHASE, error) &&
           appoint(guess, options->counter_column, ROLE_COUNTER, error);
}

/* What a column is by its values, where its heading says nothing. */
static struct heading judge_values(const struct guess *guess, int column)
{
    const struct column_traits *traits = &guess->traits[column];
    int most = guess->sample.rows / 2;

    if (traits->timestamps > most)
        return (struct heading){.role = ROLE_TIME, .rank = -1};
    if (guess->header.count)
        return (struct heading){0};
    if (traits->names_gpus)
        return (struct heading){.role = ROLE_GPU};
    if (column == 0 && traits->rises && guess->width > 1 && !traits->in_watts)
        return (struct heading){.role = ROLE_TIME, .rank = -2};
    /* Of two columns in watts, one that never moves is the limit. */
    if (traits->in_watts || traits->two_decimals > most)
        return (struct heading){.role = ROLE_POWER,
                                .rank = 2 * !!traits->in_watts + traits->varies};
    return (struct heading){0};
}

/* Returns the best column that has a role and can fill it, or -1. */
static int find_best(const struct guess *guess, enum role role)
{
    int best = -1;

    for (int column = 0; column < guess->width; column++) {
        const struct heading *heading = &guess->headings[column];
        const struct column_traits *traits = &guess->traits[column];
        bool empty = role >= ROLE_POWER
                         ? !traits->numbers
                         : role == ROLE_TIME && !traits->numbers && !traits->timestamps;
        /* An "index" that never comes round numbers the rows. */
        bool numbers_rows =
            role == ROLE_GPU && heading->rank <= 2 && !traits->repeats && guess->sample.rows > 16;

        if (heading->role == role && !empty && !numbers_rows &&
            (best < 0 || heading->rank > guess->headings[best].rank))
            best = column;
    }
    return best;
}

/* "GPU 0", "GPU 1" and so on under "Time" could be any panel of a dashboard. */
static int find_bare(struct guess *guess)
{
    int best = find_best(guess, ROLE_BARE);

    for (int column = 0; column < guess->header.count; column++)
        if (guess->headings[column].role == ROLE_NONE)
            return -1;
    if (best < 0 || guess->layout->column[ROLE_TIME] < 0)
        return -1;
    warn(&guess->warnings, "no heading says that the values are power, so that is assumed");
    return best;
}

/* Of a series in Prometheus's notation, only the labels tell one from another. */
static void name_series(const char *heading, struct series *series)
{
    const char *uuid = strstr(heading, "UUID=\""), *labels = strchr(heading, '{');

    if (uuid)
        text_format(series->name, sizeof series->name, "%.*s", (int)strcspn(uuid + 6, "\""),
                    uuid + 6);
    else
        TEXT_COPY(series->name, labels ? labels : heading);
}

static void add_series(struct guess *guess, int column)
{
    struct layout *layout = guess->layout;
    struct series *series = &layout->series[layout->series_count++];
    const struct column_traits *traits = &guess->traits[column];

    series->column = column;
    layout->width = max_int(layout->width, column + 1);
    series->unit =
        guess->options->power_unit ? guess->options->power_unit : guess->headings[column].unit;
    name_series(heading_of(guess, column), series);
    for (const struct series *other = layout->series; other < series; other++)
        if (strcmp(other->name, series->name) == 0)
            text_format(series->name, sizeof series->name, "column %d", column + 1);
    if (!series->unit && traits->numbers && traits->thousands == traits->numbers) {
        series->unit = unit_find(WATTS, "mW");
        warn(&guess->warnings, "the readings are too high for watts, so they are taken as "
                               "milliwatts (set --power-unit)");
    }
    layout->averaged |= guess->headings[column].averaged;
}

static bool choose_series(struct guess *guess, struct error *error)
{
    struct layout *layout = guess->layout;
    int best = find_best(guess, ROLE_POWER);

    if (best < 0 && (best = find_bare(guess)) < 0)
        return refuse(error, NO_POWER);

    const struct heading chosen = guess->headings[best];
    bool guessed = !guess->header.count && !guess->options->power_column_count;
    int alike = 0;
    for (int column = 0; column < guess->width; column++)
        if (guess->headings[column].role == chosen.role &&
            guess->headings[column].rank == chosen.rank && (!guessed || alike++ == 0))
            add_series(guess, column);
    if (guessed && (alike > 1 || !guess->traits[best].in_watts))
        warn(&guess->warnings, "with no header, column %d is taken as power (set --power-column)",
             best + 1);
    if (layout->series_count > 1 && layout->column[ROLE_GPU] >= 0)
        return refuse(error,
                      "both \"%.60s\" and \"%.60s\" could be the power column (name one "
                      "with --power-column)",
                      layout->series[0].name, layout->series[1].name);
    return true;
}

/* As in any table: the numbers settle it, and otherwise semicolons leave it open. */
static char choose_decimal_mark(const struct guess *guess)
{
    bool point = false, comma = false;

    for (int column = 0; column < guess->width; column++) {
        point |= guess->traits[column].point;
        comma |= guess->traits[column].comma;
    }
    if (point != comma)
        return point ? '.' : ',';
    return guess->layout->delimiter == ';' || comma ? 0 : '.';
}

static bool assign_roles(struct guess *guess, struct error *error)
{
    struct layout *layout = guess->layout;

    guess->width = max_int(guess->header.count, guess->sample.width);
    for (int column = 0; column < guess->width; column++) {
        struct heading *heading = &guess->headings[column];
        guess->traits[column] = sample_traits(&guess->sample, column);
        *heading = (struct heading){0};
        if (column < guess->header.count)
            *heading = heading_read(guess->header.cells[column], guess->traits[column].in_watts);
        if (heading->role == ROLE_DATE && guess->traits[column].timestamps)
            heading->role = ROLE_TIME;
        if (heading->role == ROLE_NONE)
            *heading = judge_values(guess, column);
    }
    if (!obey_options(guess, error))
        return false;

    for (int role = ROLE_TIME; role < ROLE_POWER; role++) {
        layout->column[role] = find_best(guess, role);
        layout->width = max_int(layout->width, layout->column[role] + 1);
    }
    int time = layout->column[ROLE_TIME], limit = layout->column[ROLE_LIMIT];
    layout->time_unit = guess->options->time_unit || time < 0 ? guess->options->time_unit
                                                              : guess->headings[time].unit;
    layout->time_in_days = time >= 0 && !layout->time_unit && guess->traits[time].serial_days;
    if (layout->time_in_days)
        warn(&guess->warnings, "the times are taken as a spreadsheet's days (set --time-unit)");
    layout->limit_bits = limit >= 0 && guess->headings[limit].bits;
    layout->decimal_mark = choose_decimal_mark(guess);
    return choose_series(guess, error);
}

/* A row of units under the header, as dmon writes it. */
static void take_units(struct guess *guess, const char *text, struct arena *arena)
{
    struct layout *layout = guess->layout;
    size_t length = strcspn(text, "\n");
    char *line = CLONE(arena, text, length + 1);
    struct record units;

    if (!line)
        return;
    line[length] = '\0';
    if (!log_split(line + strspn(line, "#"), layout->delimiter, false, &units) ||
        (layout->delimiter == ' ' && units.count != guess->header.count))
        return;
    for (int i = 0; i < units.count; i++) {
        char *cell = units.cells[i] + strspn(units.cells[i], "[(");
        cell[strcspn(cell, "])")] = '\0';
        for (int k = 0; k < layout->series_count && !guess->options->power_unit; k++)
            if (layout->series[k].column == i && unit_find(WATTS, cell))
                layout->series[k].unit = unit_find(WATTS, cell);
        if (i == layout->column[ROLE_TIME] && !layout->time_unit)
            layout->time_unit = unit_find(SECONDS, cell);
    }
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

/* Returns whether a line could be a header at all: it holds no readings. */
static bool split_header(struct guess *guess, const char *text, struct arena *arena)
{
    size_t length = strcspn(text, "\n");
    char *line = CLONE(arena, text, length + 1);
    struct record *header = &guess->header;
    int numbers = 0;

    if (!line)
        return false;
    line[length] = '\0';
    if (!log_split(line + strspn(line, "#"), guess->layout->delimiter, false, header))
        return false;
    for (int i = 0; i < header->count; i++) {
        const char *cell = header->cells[i];
        if (isdigit((unsigned char)*cell) && strpbrk(cell, ".: ") && !strstr(cell, " - "))
            return false;
        numbers += isdigit((unsigned char)*cell) != 0;
    }
    return numbers < header->count;
}

/* `line` is the header, or NULL for none. */
static bool try_guess(struct guess *guess, const char *head, const char *line, char delimiter,
                      struct error *error)
{
    SCRATCH(scratch);
    bool joins_dates = true;

    *guess->layout = (struct layout){.delimiter = delimiter};
    guess->warnings.count = guess->header.count = 0;
    if (line && !split_header(guess, line, &scratch))
        return false;
    for (int i = 0; i < guess->header.count; i++)
        joins_dates &= heading_read(guess->header.cells[i], false).role != ROLE_DATE;
    if (!sample_take(line ? next_line(line) : head, delimiter, joins_dates, &scratch,
                     &guess->sample))
        return fail_memory(error);

    /* Under a title or at the wrong delimiter, the rows do not line up with the header. */
    int width = guess->sample.width, named = guess->header.count;
    if (guess->sample.rows == 0 || (delimiter == ' ' && line && width != named) ||
        (line && guess->sample.records[0].count > named) ||
        (width == 1 && (named > 1 || strpbrk(sample_cell(&guess->sample, 0, 0), ",;\t|:"))))
        return false;
    if (guess->header.too_wide)
        return refuse(error, "there are over %d columns", CELLS_MAX);
    if (!assign_roles(guess, error))
        return false;
    if (line)
        take_units(guess, next_line(line), &scratch);
    return true;
}

/* A later header wins, since a title can name power too, until a line of readings has come. */
static bool find_header(struct guess *guess, const char *head, struct layout *best,
                        struct warnings *warnings, struct error *error)
{
    struct warnings chosen = {0};
    int number = 1, tried = 0, most_named = 0;

    for (const char *line = head; *line && tried < SEARCHED_LINES && number <= TITLES_MAX;
         line = next_line(line), number++) {
        if (isdigit((unsigned char)line[strspn(line, " \t\"")]) && best->header_line)
            break;
        tried += *line != '#' && *line != '\n';
        for (const char *delimiter = delimiters; *delimiter; delimiter++) {
            struct error fault = {0};
            bool found = try_guess(guess, head, line, *delimiter, &fault);
            int named = guess->header.count;

            if (found && named > most_named) {
                most_named = named;
                *best = *guess->layout;
                best->header_line = number;
                chosen = guess->warnings;
            } else if (*fault.text && named > 1 && !*error->text) {
                *error = fault;
            }
        }
    }
    for (int i = 0; i < chosen.count; i++)
        warn(warnings, "%s", chosen.text[i]);
    return best->header_line > 0;
}

bool layout_find(const char *head, const struct log_options *options, struct layout *layout,
                 struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    struct guess *guess = NEW(&scratch, struct guess, 1);
    struct error unused;

    if (!guess || !(guess->layout = NEW(&scratch, struct layout, 1)))
        return fail_memory(error);
    if (!head[strspn(head, " \t\n")])
        return refuse(error, "is empty");
    guess->options = options;
    layout->header_line = 0;
    *error->text = '\0';
    if (find_header(guess, head, layout, warnings, error))
        return true;

    bool starts_with_words = !isdigit((unsigned char)head[strspn(head, " \t\n\"")]);
    for (const char *delimiter = delimiters; *delimiter && !(*error->text && starts_with_words);
         delimiter++)
        if (try_guess(guess, head, NULL, *delimiter, &unused)) {
            *layout = *guess->layout;
            for (int i = 0; i < guess->warnings.count; i++)
                warn(warnings, "%s", guess->warnings.text[i]);
            return true;
        }
    return *error->text ? false : refuse(error, NO_POWER);
}
