/* How a power log's lines are split, its header, and its first rows. */
#pragma once

#include "analysis/logs/log_options.h"
#include "base/arena.h"
#include "tables/record.h"

enum { SAMPLE_ROWS_MAX = 200 };

struct dialect {
    char delimiter;      /* ' ' stands for any run of blanks */
    bool decimal_commas; /* within cells that ", " delimits, as in "0, 274,64 W" */
};

struct log_sample {
    struct dialect dialect;
    long header_line;            /* from 1, or 0 */
    struct record header, units; /* either may be empty */
    int rows;
    int width; /* of most rows */
    struct record *records;
    bool has_clocks; /* several lines have a time of day somewhere */
    bool stamped;    /* a line that is only a time comes before each round of rows */
};

/* `head` starts the log. There are no rows if it has no numbers. Fails only for want of memory. */
bool sample_take(const char *head, const struct log_options *options, struct arena *arena,
                 struct log_sample *sample);

/* Whether `head` has many rows that start with a number, and whose power is named, by a heading or
 * a unit. */
bool sample_is_power_table(const char *head);

/* Splits a line in place. Where blanks delimit, "250 W" and a date with its time stay whole. */
bool dialect_split(struct dialect dialect, char *line, struct record *record);

static inline const char *sample_cell(const struct log_sample *sample, int row, int column)
{
    return record_cell(&sample->records[row], column);
}

/* If a cell is a number, returns its unit, which may be "". Otherwise returns NULL. */
const char *cell_unit(const char *cell);

bool has_clock(const char *text);

/* Whether a cell stands for no reading, as "[N/A]" does. */
bool cell_is_missing(const char *cell);
