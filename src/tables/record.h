/* Splits delimited text into rows of cells, in place. Quotes follow RFC 4180. */
#pragma once

#include <stdbool.h>

enum { CELLS_MAX = 512 };

struct splitter {
    char *at;
    int line;       /* of `at` */
    char delimiter; /* ' ' stands for any run of blanks */
};

struct record {
    int line;
    int count; /* up to the last cell that holds anything */
    char *cells[CELLS_MAX];
    bool unclosed_quote;
    bool too_wide;
};

/* "" for a column that the row lacks, or for -1. */
static inline const char *record_cell(const struct record *record, int column)
{
    return column >= 0 && column < record->count ? record->cells[column] : "";
}

/* Reads the next row, skipping empty ones and # comments. Returns false at the end. */
bool record_next(struct splitter *splitter, struct record *record);

/*
 * Splits only the first `most` cells of a line, quickly. The line must be no comment and hold no
 * quote, and the delimiter must be no blank.
 */
void record_split_plain(char *line, char delimiter, int most, struct record *record);

bool record_is_comment(const char *line);
