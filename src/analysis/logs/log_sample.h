/* The first rows of a power log under one guess at its header, and what their values suggest. */
#pragma once

#include "base/arena.h"
#include "tables/record.h"

enum { SAMPLE_ROWS_MAX = 200 };

struct log_sample {
    int rows, width;
    struct record *records;
};

/* Splits a line in place. Where blanks delimit, "GPU 0" and "250 W" stay whole, as dates can. */
bool log_split(char *line, char delimiter, bool joins_dates, struct record *record);

/* A copy of the line at `text`, without its end; or NULL if memory runs out. */
char *log_copy_line(const char *text, struct arena *arena);

/* Takes the rows that hold a number, from the whole lines of `text`. */
bool sample_take(const char *text, char delimiter, bool joins_dates, struct arena *arena,
                 struct log_sample *sample);

const char *sample_cell(const struct log_sample *sample, int row, int column);

/* Whether a cell stands for no reading, as "[N/A]" does. */
bool cell_is_missing(const char *cell);

/* How many of a column's cells are of each kind. */
struct column_traits {
    int numbers;      /* with or without a unit */
    int wholes;       /* nothing but digits */
    int in_watts;     /* with W, mW or kW */
    int two_decimals; /* as nvidia-smi writes power, and nothing else */
    int timestamps;   /* or numbers as large as seconds since 1970 */
    int thousands;    /* whole numbers above 5000 */
    int missing;
    int changes, falls; /* from one row to the next */
    double most;
    bool rises;        /* changes, and never falls */
    bool names_gpus;   /* UUIDs, bus ids, or indices that cycle */
    bool serial_days;  /* as days from 1900, they lie in this century and under 90 s apart */
    bool repeats;      /* some value comes again */
    bool point, comma; /* proven as the decimal mark */
};

struct column_traits sample_traits(const struct log_sample *sample, int column);
