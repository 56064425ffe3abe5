/* Works out from a power log's first lines where its times, GPUs and readings stand. */
#pragma once

#include "analysis/logs/log_file.h"
#include "analysis/logs/log_heading.h"
#include "tables/record.h"

enum { SERIES_NAME_SIZE = 128 };

/* A column of readings. */
struct series {
    int column;
    const struct unit *unit;
    char name[SERIES_NAME_SIZE];
};

struct layout {
    char delimiter, decimal_mark;
    long header_line;       /* from 1; 0 without a header */
    int column[ROLE_POWER]; /* of each role before that one, or -1 */
    const struct unit *time_unit;
    int width;         /* up to the last column that is read */
    bool time_in_days; /* as a spreadsheet counts them */
    bool gpu_is_number;
    int spare_column; /* a second power column, for rows that lack the first; or -1 */
    bool limit_bits, averaged;
    int series_count; /* a wide table has one for each GPU */
    struct series series[CELLS_MAX];
};

/* `head` starts the log. Guesses get a warning. Errors lack the path. */
bool layout_find(const char *head, const struct log_options *options, struct layout *layout,
                 struct warnings *warnings, struct error *error);

/* Splits a line in place, `whole` or as far as is needed. False if it is empty or a comment. */
bool layout_split(const struct layout *layout, char *line, bool whole, struct record *record);
