/*
 * The table reader that every command shares. The caller lists the columns it wants; the reader
 * finds them in the file however it was saved, and converts every cell to its base unit. What is
 * wrong or ambiguous is refused with the file, the line, the value and the accepted form.
 */
#pragma once

#include "base/arena.h"
#include "base/quantity.h"

enum { COLUMNS_MAX = 16 };

struct column {
    const char *name;
    const char *aliases; /* other names, each between blanks; may be NULL */
    enum dimension dimension;
    const char *const *words; /* if set, a cell is one of these (NULL ends them): read its index */
    bool optional;            /* the column or any of its cells may be missing: read NAN */
    bool sparse;              /* only its cells may be missing */
    bool positive;            /* zero is refused */
    bool any_sign;            /* a minus sign is accepted */
    bool text;                /* a cell is kept as written, for `table_text`; a missing one is "" */
};

struct table {
    const char *path;
    int columns;
    int rows;
    bool has[COLUMNS_MAX]; /* the header names this column */
    double *values;
    const char **texts; /* laid out like `values`; NULL if no column is text */
    int *lines;
};

/* Refuses a table without rows. */
bool table_read(const char *path, const struct column *columns, int count, struct arena *arena,
                struct table *table, struct error *error);

/* For a file's text that is in hand, and may have no rows. It is cut up into the table's texts. */
bool table_parse(const char *path, char *text, const struct column *columns, int count,
                 struct arena *arena, struct table *table, struct error *error);

static inline double table_value(const struct table *table, int row, int column)
{
    return table->values[(size_t)row * (size_t)table->columns + (size_t)column];
}

static inline int table_int(const struct table *table, int row, int column)
{
    return (int)table_value(table, row, column);
}

/* It may hold control codes and bytes that are not UTF-8. */
static inline const char *table_text(const struct table *table, int row, int column)
{
    return table->texts[(size_t)row * (size_t)table->columns + (size_t)column];
}

/* Puts a row's file and line before the error, and returns false. */
static inline bool table_blame(const struct table *table, int row, struct error *error)
{
    error_prefix(error, "%s:%d", table->path, table->lines[row]);
    return false;
}

#define table_refuse(table, row, error, ...) \
    (error_set(error, true, __VA_ARGS__), table_blame(table, row, error))

/* Refuses a table whose optional version column names a format later than `known`. */
bool table_check_version(const struct table *table, int column, int known, struct error *error);
