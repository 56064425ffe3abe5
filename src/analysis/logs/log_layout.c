/*
 * Each line near the top is tried as the header at each delimiter, and counts as one if it names a
 * column of power that the rows below fill with numbers. A log with no such line is read from the
 * form of its values, as nvidia-smi writes them.
 */
#include "analysis/logs/log_layout.h"

#include <ctype.h>
#include <stdlib.h>

#include "analysis/logs/log_sample.h"
#include "base/text.h"
#include "tables/table.h"
#include "tables/timestamp.h"

#define NO_POWER "no column holds power readings (log power.draw, or set --power-column)"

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
static bool assign_role(struct guess *guess, const char *name, enum role role, struct error *error)
{
    for (int column = 0; name && column < guess->width; column++)
        if (is_named(guess, column, name)) {
            struct heading *heading = &guess->headings[column];
            *heading = heading->role == role ? *heading : (struct heading){.role = role};
            heading->rank = RANK_NAMED;
            return true;
        }
    return !name || refuse(error, "there is no column \"%.60s\"", name);
}

static bool apply_options(struct guess *guess, struct error *error)
{
    const struct log_options *options = guess->options;

    for (int i = 0; i < options->power_column_count; i++)
        if (!assign_role(guess, options->power_columns[i], ROLE_POWER, error))
            return false;
    return assign_role(guess, options->time_column, ROLE_TIME, error) &&
           assign_role(guess, options->gpu_column, ROLE_GPU, error) &&
           assign_role(guess, options->phase_column, ROLE_PHASE, error) &&
           assign_role(guess, options->counter_column, ROLE_COUNTER, error);
}

/* What a column is by its values, where its heading says nothing. */
static struct heading role_from_values(const struct guess *guess, int column)
{
    const struct column_traits *traits = &guess->traits[column];
    int most = guess->sample.rows / 2;

    if (traits->timestamps > most)
        return (struct heading){.role = ROLE_TIME, .rank = -1};
    if (guess->header.count)
        return (struct heading){0};
    if (traits->names_gpus)
        return (struct heading){.role = ROLE_GPU};
    if (column == 0 && traits->changes && !traits->numbers)
        return (struct heading){.role = ROLE_HOST};
    if (column == 0 && traits->rises && guess->width > 1 && !traits->in_watts &&
        (traits->point || !traits->repeats))
        return (struct heading){.role = ROLE_TIME, .rank = -2};
    /* Of two columns in watts, one that never moves is the limit. */
    if (traits->in_watts || traits->two_decimals > most)
        return (struct heading){.role = ROLE_POWER,
                                .rank = 2 * !!traits->in_watts + !!traits->changes};
    return (struct heading){0};
}

/* An "index" may number the rows, a "device" may be "cuda", and a "gpu" may be its utilisation. */
static bool tells_gpus_apart(const struct guess *guess, int column)
{
    const struct column_traits *traits = &guess->traits[column];
    const char *first = sample_cell(&guess->sample, 0, column);
    int rows = guess->sample.rows;

    if (traits->names_gpus)
        return true;
    if (traits->changes == 0)
        return strpbrk(first, "0123456789") && !strchr(first, ' ');
    if (!traits->repeats)
        return guess->headings[column].rank > 2;
    return traits->wholes < rows || traits->falls <= traits->changes / 3 || traits->most < 32;
}

static bool can_fill(const struct guess *guess, int column, enum role role)
{
    const struct column_traits *traits = &guess->traits[column];

    if (guess->headings[column].role != role)
        return false;
    if (guess->headings[column].rank == RANK_NAMED)
        return true;
    if (role == ROLE_GPU)
        return tells_gpus_apart(guess, column);
    if (role == ROLE_TIME)
        return traits->numbers || traits->timestamps;
    return role < ROLE_POWER || traits->numbers || traits->missing == guess->sample.rows;
}

/* Values outweigh a heading: a time that moves more, a GPU that changes, power that is there. */
static bool is_better(const struct guess *guess, int column, int other)
{
    const struct heading *ours = &guess->headings[column], *theirs = &guess->headings[other];
    const struct column_traits *a = &guess->traits[column], *b = &guess->traits[other];
    int order = 0;

    if (ours->role == ROLE_TIME &&
        max_int(a->changes, b->changes) > 2 * min_int(a->changes, b->changes))
        order = a->changes - b->changes;
    else if (ours->role == ROLE_TIME)
        order = !!a->timestamps - !!b->timestamps;
    else if (ours->role == ROLE_GPU)
        order = !!a->changes - !!b->changes;
    else if (ours->role >= ROLE_POWER)
        order = !!a->numbers - !!b->numbers;
    return order && max_int(ours->rank, theirs->rank) < RANK_NAMED ? order > 0
                                                                   : ours->rank > theirs->rank;
}

/* Returns the best column for a role, leaving out `except`; or -1. */
static int find_best(const struct guess *guess, enum role role, int except)
{
    int best = -1;

    for (int column = 0; column < guess->width; column++)
        if (column != except && can_fill(guess, column, role) &&
            (best < 0 || is_better(guess, column, best)))
            best = column;
    return best;
}

/* "GPU 0", "GPU 1" and so on under "Time" could be any panel of a dashboard. */
static int find_bare(struct guess *guess)
{
    int best = find_best(guess, ROLE_BARE, -1);
    bool others = false, named = false;

    for (int column = 0; column < guess->header.count; column++) {
        others |= guess->headings[column].role == ROLE_NONE;
        named |= strstr(sample_cell(&guess->sample, 0, column), "POWER_USAGE") != NULL;
    }
    if (best < 0 || guess->layout->column[ROLE_TIME] < 0 || (others && !named))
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
        if (strcmp(other->name, series->name) == 0 && !text_starts_with(series->name, "GPU-"))
            text_format(series->name, sizeof series->name, "column %d", column + 1);
    if (!series->unit && 2 * traits->thousands > traits->numbers) {
        series->unit = unit_find(WATTS, "mW");
        warn(&guess->warnings, "the readings are too high for watts, so they are taken as "
                               "milliwatts (set --power-unit)");
    }
    layout->averaged |= guess->headings[column].averaged;
}

/* Weights & Biases puts the run's name before " - ". */
static bool is_of_another_run(const char *heading, const char *first)
{
    const char *end = strstr(first, " - system/");

    return end && strncmp(heading, first, (size_t)(end - first) + 3) != 0;
}

/* Takes every column like `best`, each as a GPU. */
static void take_wide(struct guess *guess, int best)
{
    const struct heading chosen = guess->headings[best];

    for (int column = 0; column < guess->width; column++) {
        if (!can_fill(guess, column, chosen.role) || guess->headings[column].rank != chosen.rank)
            continue;
        add_series(guess, column);
        if (is_of_another_run(heading_of(guess, column), heading_of(guess, best)))
            warn(&guess->warnings, "several runs are added up (choose one with --power-column)");
    }
}

static void take_one(struct guess *guess, int best)
{
    struct layout *layout = guess->layout;
    int next = find_best(guess, ROLE_POWER, best);
    bool tied = next >= 0 && !is_better(guess, best, next);

    add_series(guess, best);
    if (tied || (!guess->header.count && !guess->traits[best].in_watts))
        warn(&guess->warnings, "column %d is taken as power (set --power-column)", best + 1);
    /* On a machine with several models, only some may have instant power. */
    if (next >= 0 && guess->headings[next].averaged &&
        guess->headings[next].unit == layout->series->unit) {
        layout->spare_column = next;
        layout->width = max_int(layout->width, next + 1);
    }
}

static bool choose_series(struct guess *guess, struct error *error)
{
    struct layout *layout = guess->layout;
    int best = find_best(guess, ROLE_POWER, -1);

    best = best < 0 ? find_bare(guess) : best;
    if (best < 0)
        return refuse(error, NO_POWER);

    const struct heading *chosen = &guess->headings[best];
    layout->spare_column = -1;
    if (chosen->rank == RANK_NAMED || (chosen->numbered && layout->column[ROLE_GPU] < 0))
        take_wide(guess, best);
    else
        take_one(guess, best);
    return layout->series_count == 1 || layout->column[ROLE_GPU] < 0 ||
           refuse(error, "a table with a GPU column can have only one --power-column");
}

/* As in any table: the numbers decide it, and otherwise semicolons leave it open. */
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

/* Chooses the columns to read, given all of the guess that comes before `width`. */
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
            *heading = role_from_values(guess, column);
    }
    if (!apply_options(guess, error))
        return false;

    for (int role = ROLE_TIME; role < ROLE_POWER; role++) {
        layout->column[role] = find_best(guess, role, -1);
        layout->width = max_int(layout->width, layout->column[role] + 1);
    }
    int time = layout->column[ROLE_TIME], limit = layout->column[ROLE_LIMIT];
    layout->time_unit = guess->options->time_unit || time < 0 ? guess->options->time_unit
                                                              : guess->headings[time].unit;
    layout->time_in_days = time >= 0 && !layout->time_unit && guess->traits[time].serial_days;
    if (layout->time_in_days)
        warn(&guess->warnings, "the times are taken as a spreadsheet's days (set --time-unit)");
    if (time >= 0 && guess->headings[time].rank == -2)
        warn(&guess->warnings, "with no header, column 1 is taken as time (set --time-column)");
    int gpu = layout->column[ROLE_GPU];
    layout->gpu_is_number = gpu >= 0 && 10 * guess->traits[gpu].wholes >= 9 * guess->sample.rows;
    layout->limit_bits = limit >= 0 && guess->headings[limit].bits;
    layout->decimal_mark = choose_decimal_mark(guess);
    return choose_series(guess, error);
}

enum { SEARCHED_LINES = 60, TITLES_MAX = 300 };

static const char delimiters[] = ",;\t| ";

bool layout_split(const struct layout *layout, char *line, bool whole, struct record *record)
{
    if (whole || layout->delimiter == ' ' || *line == '#' || strchr(line, '"'))
        return log_split(line, layout->delimiter, layout->column[ROLE_DATE] < 0, record);
    record_split_plain(line, layout->delimiter, layout->width, record);
    return record->count > 0;
}

/* A row of units under the header, as dmon writes it. */
static void take_units(struct guess *guess, const char *text, struct arena *arena)
{
    struct layout *layout = guess->layout;
    char *line = log_copy_line(text, arena);
    struct record units;

    if (!line || !log_split(line + strspn(line, "#"), layout->delimiter, false, &units) ||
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
    char *line = log_copy_line(text, arena);
    struct record *header = &guess->header;
    int numbers = 0;

    if (!line || !log_split(line + strspn(line, "#"), guess->layout->delimiter, false, header))
        return false;
    for (int i = 0; i < header->count; i++) {
        const char *cell = header->cells[i];
        size_t digits = strspn(cell, "0123456789.");
        if (timestamp_is_valid(cell) ||
            (digits && strlen(cell + digits) <= 4 && strpbrk(cell, ". ")))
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
    warnings_add(warnings, &chosen);
    return best->header_line > 0;
}

bool layout_find(const char *head, const struct log_options *options, struct layout *layout,
                 struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    struct guess *guess = NEW(&scratch, struct guess, 1);
    struct layout *tried = NEW(&scratch, struct layout, 1);
    struct error unused;

    if (!guess || !tried)
        return fail_memory(error);
    guess->layout = tried;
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
            warnings_add(warnings, &guess->warnings);
            return true;
        }
    return *error->text ? false : refuse(error, NO_POWER);
}
