#include "tables/table.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "tables/header.h"
#include "tables/source.h"
#include "tables/version.h"

struct reader {
    const struct column *columns;
    struct header header;
    struct splitter splitter;
    const char **cells; /* the wanted ones, laid out like the table's values */
    struct table *table;
};

static const char **cell_at(const struct reader *reader, int row, int column)
{
    return &reader->cells[(size_t)row * (size_t)reader->table->columns + (size_t)column];
}

/* A line of dashes under a header, or the end of a code block, as in Markdown. */
static bool is_rule(const struct record *record)
{
    for (int i = 0; i < record->count; i++)
        if (record->cells[i][strspn(record->cells[i], "-=:+`")])
            return false;
    return true;
}

static bool collect_cells(struct reader *reader, struct error *error)
{
    struct table *table = reader->table;
    struct header *header = &reader->header;
    struct record record;

    while (record_next(&reader->splitter, &record)) {
        int row = table->rows;

        table->lines[row] = record.line;
        if (record.unclosed_quote)
            return table_refuse(table, row, error, "a quote opens here and never closes");
        if (is_rule(&record) ||
            header_is_repeated(header, reader->columns, table->columns, &record) ||
            (row == 0 && header_take_units(header, reader->columns, table->columns, &record)))
            continue;
        if (record.count > header->width || record.too_wide)
            return table_refuse(table, row, error,
                                "\"%.60s\" lies beyond the header's %d columns (put quotes around "
                                "a value that holds the delimiter)",
                                record.cells[record.count - 1], header->width);
        if (record.count < header->width && reader->splitter.delimiter == ' ')
            return table_refuse(table, row, error,
                                "%d values stand under %d headings (separate them with commas)",
                                record.count, header->width);
        for (int i = 0; i < table->columns; i++) {
            int position = header->position[i];
            *cell_at(reader, row, i) =
                position >= 0 && position < record.count ? record.cells[position] : "";
        }
        table->rows++;
    }
    return true;
}

/*
 * "1,410" is settled by the file's other numbers. Where none of them has decimals, a point is
 * taken as one unless semicolons suggest a spreadsheet that writes decimal commas.
 */
static char choose_decimal_mark(const struct reader *reader)
{
    bool point = false, comma = false, any_comma = false;

    for (int row = 0; row < reader->table->rows; row++)
        for (int i = 0; i < reader->table->columns; i++) {
            const char *cell = reader->columns[i].text ? "" : *cell_at(reader, row, i);
            char mark = quantity_decimal_mark(cell);
            point |= mark == '.';
            comma |= mark == ',';
            any_comma |= strchr(cell, ',') != NULL;
        }
    if (point && any_comma && reader->splitter.delimiter == ';')
        return 0;
    if (point != comma)
        return point ? '.' : ',';
    return any_comma || reader->splitter.delimiter == ';' ? 0 : '.';
}

static bool read_word(const char *cell, const char *const *words, double *value,
                      struct error *error)
{
    char choices[MESSAGE_SIZE] = "";

    for (int i = 0; words[i]; i++)
        if (names_match(cell, words[i])) {
            *value = i;
            return true;
        }
    for (int i = 0; words[i]; i++)
        TEXT_APPEND(choices, "%s%s", i == 0 ? "" : words[i + 1] ? ", " : " or ", words[i]);
    return refuse(error, "\"%.60s\" is not known (write %s)", cell, choices);
}

static int minus_length(const char *cell)
{
    return *cell == '-' ? 1 : text_starts_with(cell, "\u2212") ? 3 : 0;
}

static bool read_cell(const char *cell, const struct column *column, struct notation notation,
                      double *value, struct error *error)
{
    int sign = column->any_sign ? minus_length(cell) : 0;

    *value = NAN;
    if (!*cell && (column->optional || column->sparse))
        return true;
    if (column->text)
        return *cell || refuse(error, "is missing");
    if (column->words)
        return read_word(cell, column->words, value, error);
    if (!*cell)
        return refuse(error, "is missing (write %s)", dimension_example(column->dimension));
    if (!quantity_read(cell + sign, column->dimension, notation, value, error))
        return false;
    *value = sign ? -*value : *value;
    return *value > 0 || !column->positive ||
           refuse(error, "\"%.60s\" must be above zero (write %s)", cell,
                  dimension_example(column->dimension));
}

static bool convert_cells(const struct reader *reader, struct error *error)
{
    struct table *table = reader->table;
    char decimal_mark = choose_decimal_mark(reader);
    double *value = table->values;
    struct error fault;

    for (int row = 0; row < table->rows; row++)
        for (int i = 0; i < table->columns; i++) {
            struct notation notation = {decimal_mark, reader->header.unit[i]};
            if (!read_cell(*cell_at(reader, row, i), &reader->columns[i], notation, value++,
                           &fault))
                return table_refuse(table, row, error, "%s %s", reader->columns[i].name,
                                    fault.text);
        }
    return true;
}

static bool has_text(const struct column *columns, int count)
{
    for (int i = 0; i < count; i++)
        if (columns[i].text)
            return true;
    return false;
}

bool table_parse(const char *path, char *text, const struct column *columns, int count,
                 struct arena *arena, struct table *table, struct error *error)
{
    SCRATCH(scratch);
    struct reader reader = {.columns = columns, .splitter.line = 1, .table = table};
    struct arena *cell_arena = has_text(columns, count) ? arena : &scratch;
    struct error fault;

    *table = (struct table){.path = path, .columns = count};
    reader.splitter.at = text;
    if (!header_find(&reader.splitter, columns, count, &reader.header, &fault))
        return refuse(error, "%s:%s", path, fault.text);
    for (int i = 0; i < count; i++)
        table->has[i] = reader.header.position[i] >= 0;

    size_t most_rows = source_count_lines(reader.splitter.at);
    reader.cells = NEW(cell_arena, const char *, most_rows *(size_t)count);
    table->texts = cell_arena == arena ? reader.cells : NULL;
    table->values = NEW(arena, double, most_rows *(size_t)count);
    table->lines = NEW(arena, int, most_rows);
    if (scratch.failed || arena->failed)
        return fail_memory(error);
    return collect_cells(&reader, error) && convert_cells(&reader, error);
}

bool table_read(const char *path, const struct column *columns, int count, struct arena *arena,
                struct table *table, struct error *error)
{
    SCRATCH(scratch);
    char *text;

    *table = (struct table){.path = path, .columns = count};
    return source_read(path, has_text(columns, count) ? arena : &scratch, &text, error) &&
           table_parse(path, text, columns, count, arena, table, error) &&
           (table->rows > 0 || refuse(error, "%s: there are no rows under the header", path));
}

bool table_check_version(const struct table *table, int column, int known, struct error *error)
{
    for (int row = 0; row < table->rows; row++)
        if (!version_check(table_value(table, row, column), known, error))
            return table_blame(table, row, error);
    return true;
}
