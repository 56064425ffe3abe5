/*
 * Each line near the top is split at each possible delimiter, and the first split that names every
 * required column is the header. So titles need no marking, and the delimiter is never guessed from
 * counts, which decimal commas would mislead.
 */
#include "tables/header.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

enum { SEARCHED_LINES = 200, LINE_MAX_BYTES = 1 << 14, HEADING_SIZE = 96 };

static const char *skip_joiners(const char *text)
{
    while (*text == '_' || *text == '-' || *text == '.' || text_space_length(text))
        text += max_int(text_space_length(text), 1);
    return text;
}

/* If `text` starts with the first `length` bytes of `name`, returns what follows them. */
static const char *after_name(const char *text, const char *name, size_t length)
{
    for (const char *end = name + length; (name = skip_joiners(name)) < end; name++, text++) {
        text = skip_joiners(text);
        if (tolower((unsigned char)*text) != tolower((unsigned char)*name))
            return NULL;
    }
    return text;
}

bool names_match(const char *a, const char *b)
{
    const char *rest = after_name(a, b, strlen(b));

    return rest && !*skip_joiners(rest);
}

/* Reads "(ms)", "[ms]", "_ms", "/ms" or "in ms". */
static const struct unit *read_unit(const char *text, enum dimension dimension)
{
    char name[HEADING_SIZE];

    text += strspn(text, " _-/,([");
    if (text_starts_with(text, "in ") || text_starts_with(text, "in_"))
        text += 3;
    TEXT_COPY(name, text);
    name[strcspn(name, ")]")] = '\0';
    return unit_find(dimension, text_trim(name));
}

enum match { NO_MATCH, BAD_UNIT, BY_ALIAS, BY_NAME };

static enum match match_name(const char *heading, const char *name, size_t length,
                             enum dimension dimension, const struct unit **unit)
{
    const char *rest = after_name(heading, name, length);

    if (!rest)
        return NO_MATCH;
    rest = skip_joiners(rest);
    *unit = read_unit(rest, dimension);
    if (!*rest || *unit || strcmp(rest, ":") == 0)
        return BY_NAME;
    if (*rest != '(' && *rest != '[')
        return NO_MATCH;
    /* After a count, brackets hold a remark; after a quantity, a unit that we must understand. */
    return dimension == WHOLE ? BY_NAME : BAD_UNIT;
}

static enum match match_heading(const char *heading, const struct column *column,
                                const struct unit **unit)
{
    enum match match =
        match_name(heading, column->name, strlen(column->name), column->dimension, unit);

    for (const char *alias = column->aliases; !match && alias && alias[1];) {
        size_t length = strcspn(++alias, " ");
        match = match_name(heading, alias, length, column->dimension, unit);
        if (match == BY_NAME)
            match = BY_ALIAS;
        alias += length;
    }
    return match;
}

/* Looks for one column. A heading with its own name outranks one with an alias. */
static bool locate(const struct record *record, const struct column *column, int *position,
                   const struct unit **unit, struct error *error)
{
    enum match best = NO_MATCH;
    int rival = -1;

    *position = -1;
    *unit = NULL;
    for (int i = 0; i < record->count; i++) {
        const struct unit *found = NULL;
        enum match match = match_heading(record->cells[i], column, &found);
        if (match > best) {
            best = match;
            rival = -1;
            *position = i;
            *unit = found;
        } else if (match && match == best) {
            rival = i;
        }
    }
    if (best == BAD_UNIT)
        return refuse(error,
                      "the heading \"%.60s\" has a unit that does not fit (values are like %s)",
                      record->cells[*position], dimension_example(column->dimension));
    if (rival >= 0)
        return refuse(error, "both \"%.60s\" and \"%.60s\" could be the %s column (keep one)",
                      record->cells[*position], record->cells[rival], column->name);
    return *position >= 0 || column->optional ||
           refuse(error, "there is no %s column", column->name);
}

/* Tries a row as the header. `found` counts the wanted columns that it names. */
static bool read_header(const struct record *record, const struct column *columns, int count,
                        struct header *header, int *found, struct error *error)
{
    bool complete = true;

    *found = 0;
    header->width = record->count;
    for (int i = count - 1; i >= 0; i--) {
        complete &= locate(record, &columns[i], &header->position[i], &header->unit[i], error);
        *found += header->position[i] >= 0;
    }
    return complete;
}

static void refuse_without_header(const struct column *columns, int count, int line,
                                  const struct error *nearest, struct error *error)
{
    char names[MESSAGE_SIZE] = "";

    for (int i = 0; i < count; i++)
        if (!columns[i].optional)
            text_format(names + strlen(names), sizeof names - strlen(names), "%s%s",
                        *names ? "," : "", columns[i].name);
    error_set(error, true, "%d: %s (the header should be %s)", line, nearest->text, names);
}

/* A line that is being tried as the header, split in a copy. */
struct attempt {
    char copy[LINE_MAX_BYTES];
    struct record record;
};

/* Splits the line at `splitter`, without any '#' in front of it. */
static bool split_copy(const struct splitter *splitter, char delimiter, struct attempt *attempt)
{
    const char *start = splitter->at + strspn(splitter->at, "#");
    struct splitter trial = {attempt->copy, splitter->line, delimiter};

    return text_format(attempt->copy, sizeof attempt->copy, "%.*s", (int)strcspn(start, "\n"),
                       start) &&
           record_next(&trial, &attempt->record);
}

static void skip_line(struct splitter *splitter)
{
    splitter->at += strcspn(splitter->at, "\n");
    splitter->at += *splitter->at == '\n';
    splitter->line++;
}

/* The line that came nearest to being the header, for the error. */
struct near_miss {
    struct error fault;
    int line, found;
};

/* Returns the delimiter at which the line at `splitter` is a header, or 0. */
static char try_line(const struct splitter *splitter, const struct column *columns, int count,
                     struct header *header, struct near_miss *miss)
{
    struct attempt attempt;
    struct near_miss this = {.line = splitter->line};

    for (const char *delimiter = ",;\t| "; *delimiter; delimiter++) {
        if (!split_copy(splitter, *delimiter, &attempt))
            continue;
        if (read_header(&attempt.record, columns, count, header, &this.found, &this.fault))
            return *delimiter;
        if (this.found > miss->found)
            *miss = this;
    }
    return 0;
}

/* A title can name every column too. It gives way to a header that comes before any data. */
static void look_further(struct splitter *splitter, const struct column *columns, int count,
                         struct header *header)
{
    struct near_miss unused = {0};
    struct attempt attempt;
    struct header other;

    for (struct splitter next = *splitter; *next.at; skip_line(&next)) {
        char delimiter = try_line(&next, columns, count, &other, &unused);
        if (delimiter) {
            *header = other;
            *splitter = (struct splitter){next.at, next.line, delimiter};
        } else if (split_copy(&next, splitter->delimiter, &attempt)) {
            if (*next.at != '#')
                return;
            header_take_units(header, columns, count, &attempt.record);
        }
    }
}

bool header_find(struct splitter *splitter, const struct column *columns, int count,
                 struct header *header, struct error *error)
{
    struct near_miss miss = {{.text = "there is no header"}, 1, 0};

    for (; *splitter->at && splitter->line <= SEARCHED_LINES; skip_line(splitter)) {
        splitter->delimiter = try_line(splitter, columns, count, header, &miss);
        if (splitter->delimiter) {
            look_further(splitter, columns, count, header);
            skip_line(splitter);
            return true;
        }
    }
    refuse_without_header(columns, count, miss.line, &miss.fault, error);
    return false;
}

bool header_is_repeated(const struct header *header, const struct column *columns, int count,
                        const struct record *record)
{
    for (int i = 0; i < count; i++) {
        const struct unit *unit = NULL;
        int position = header->position[i];

        if (position >= 0 &&
            (position >= record->count ||
             match_heading(record->cells[position], &columns[i], &unit) < BY_ALIAS ||
             unit != header->unit[i]))
            return false;
    }
    return true;
}

bool header_take_units(struct header *header, const struct column *columns, int count,
                       const struct record *record)
{
    struct header taken = *header;
    bool any = false;

    for (int i = 0; i < count; i++) {
        int position = header->position[i];
        if (position < 0 || position >= record->count ||
            !record->cells[position][strspn(record->cells[position], "-#()[]")])
            continue;
        taken.unit[i] = read_unit(record->cells[position], columns[i].dimension);
        if (!taken.unit[i] || (header->unit[i] && header->unit[i] != taken.unit[i]))
            return false;
        any = true;
    }
    if (any)
        *header = taken;
    return any;
}

bool name_sums_up(const char *name)
{
    static const char *const names[] = {"total", "totals", "grand total", "sum", "average", "mean"};

    for (int i = 0; i < COUNT_OF(names); i++)
        if (names_match(name, names[i]))
            return true;
    return false;
}
