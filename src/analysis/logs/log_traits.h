/* What the values in a column of a log's first rows show about it. */
#pragma once

#include "analysis/logs/log_sample.h"

struct column_traits {
    /* How many cells are of each kind. */
    int numbers;      /* with or without a unit */
    int wholes;       /* without a unit or a fraction */
    int in_watts;     /* with W, mW or kW */
    int in_seconds;   /* with s, ms and so on */
    int two_decimals; /* and no unit, as nvidia-smi writes power and nothing else */
    int timestamps;
    int clocks; /* that have a time of day in them, whether or not they can be read */
    int epochs; /* numbers that could count from 1970 to these years */
    int missing, texts;

    int changes, falls; /* from one row to the next */
    int period;         /* after which the cells come again, throughout; or 0 */
    int distinct;
    double least, most;
    bool rises;        /* and seldom falls */
    bool even;         /* no value is twice as common as another */
    bool counts;       /* each is a whole number, and the one before, or one more */
    bool fine;         /* some cell has two decimals or more */
    bool point, comma; /* proven as the decimal mark */
};

struct column_traits sample_traits(const struct log_sample *sample, int column);

/* Whether two columns differ by at most `tolerance`, as a share, in nine of ten rows with both. */
bool sample_columns_agree(const struct log_sample *sample, int a, int b, double b_scale,
                          double tolerance);

/* Whether a column's numbers rise, or else fall, through each GPU's rows. Restarts are allowed. */
bool sample_is_ordered(const struct log_sample *sample, int column, int gpu_column,
                       int host_column);
