#include "tables/record.h"

#include "base/text.h"

/* Where blanks delimit, a unit in brackets still belongs to what stands before it. */
static bool ends_word(const char *at)
{
    if (*at != ' ' && *at != '\t')
        return false;
    at += strspn(at, " \t");
    return *at != '(' && *at != '[';
}

/* Moves the text between the quotes at `splitter->at` to `out`. Returns where it ends. */
static char *unquote(struct splitter *splitter, char *out, struct record *record)
{
    for (splitter->at++; *splitter->at; *out++ = *splitter->at++) {
        bool quote = *splitter->at == '"';
        splitter->at += quote;
        if (quote && *splitter->at != '"')
            return out;
        splitter->line += *splitter->at == '\n';
    }
    record->unclosed_quote = true;
    return out;
}

/* Moves the text up to the cell's end to `out`. Returns where it ends. */
static char *copy_plain(struct splitter *splitter, char *out)
{
    const char delimiter = splitter->delimiter;
    char *at = splitter->at;

    if (delimiter == ' ')
        while (*at && *at != '\n' && !ends_word(at))
            *out++ = *at++;
    else
        while (*at && *at != '\n' && *at != delimiter)
            *out++ = *at++;
    splitter->at = at;
    return out;
}

static bool may_be_space(char c)
{
    return (unsigned char)c <= ' ' || (unsigned char)c >= 0x80;
}

/* Cuts out one cell. Returns whether the row has more. */
static bool take_cell(struct splitter *splitter, struct record *record, char **cell)
{
    while (*splitter->at == ' ' || (*splitter->at == '\t' && splitter->delimiter != '\t'))
        splitter->at++;

    char *out = *cell = splitter->at;
    if (*splitter->at == '"')
        out = unquote(splitter, out, record);
    out = copy_plain(splitter, out);

    char end = *splitter->at;
    splitter->at += end != '\0';
    splitter->line += end == '\n';
    *out = '\0';
    if (out > *cell && (may_be_space(**cell) || may_be_space(out[-1])))
        *cell = text_trim(*cell);
    return end && end != '\n';
}

static void take_row(struct splitter *splitter, struct record *record)
{
    bool more = true;

    for (int index = 0; more; index++) {
        char *cell;
        more = take_cell(splitter, record, &cell);
        if (index < CELLS_MAX)
            record->cells[index] = cell;
        if (*cell && index < CELLS_MAX)
            record->count = index + 1;
        else if (*cell)
            record->too_wide = true;
    }
}

void record_split_plain(char *line, char delimiter, int most, struct record *record)
{
    record->count = 0;
    record->unclosed_quote = record->too_wide = false;
    for (int index = 0; line && index < most; index++) {
        char *cell = line + (*line == ' '), *end = strchrnul(cell, delimiter);

        line = *end ? end + 1 : NULL;
        *end = '\0';
        if (end > cell && (may_be_space(*cell) || may_be_space(end[-1])))
            cell = text_trim(cell);
        record->cells[index] = cell;
        record->count = *cell ? index + 1 : record->count;
    }
}

/* "#N/A" and "#REF!" are a spreadsheet's failed cells, which must not pass unseen. */
bool record_is_comment(const char *line)
{
    if (*line != '#')
        return false;

    size_t capitals = strspn(line + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return capitals == 0 || strspn(line + 1 + capitals, "/!?") == 0;
}

bool record_next(struct splitter *splitter, struct record *record)
{
    record->count = 0;
    record->unclosed_quote = record->too_wide = false;
    while (*splitter->at && record->count == 0) {
        record->line = splitter->line;
        if (record_is_comment(splitter->at))
            splitter->at += strcspn(splitter->at, "\n");
        take_row(splitter, record);
    }
    return record->count > 0;
}
