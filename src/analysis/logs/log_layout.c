/*
 * Each line near the top is tried as the header at each delimiter, and counts as one if it names a
 * column of power that the rows below fill with numbers. A log with no such line is read from the
 * form of its values, as nvidia-smi writes them.
 */
#include "analysis/logs/log_layout.h"

#include <ctype.h>
#include <stdlib.h>

#include "analysis/logs/log_roles.h"
#include "base/text.h"
#include "tables/timestamp.h"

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
    if (!roles_assign(guess, error))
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
            for (int i = 0; i < guess->warnings.count; i++)
                warn(warnings, "%s", guess->warnings.text[i]);
            return true;
        }
    return *error->text ? false : refuse(error, NO_POWER);
}
