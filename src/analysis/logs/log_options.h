/* What the user has said of a power log, where the log itself does not say it. */
#pragma once

#include "base/names.h"
#include "base/quantity.h"

enum log_option {
    LOG_INTERVAL,
    LOG_TIME_COLUMN,
    LOG_POWER_COLUMN,
    LOG_GPU_COLUMN,
    LOG_PHASE_COLUMN,
    LOG_TIME_UNIT,
    LOG_POWER_UNIT,
    LOG_DATE_ORDER,
    LOG_GPUS,
    LOG_SUMMED,
    LOG_OPTIONS
};

/* `column` counts from 0, and is -1 if it is not known. A name may leave out a heading's unit. */
bool column_is_named(const char *name, const char *heading, int column);
bool column_is_among(const struct name_list *names, const char *heading, int column);

/* Zeroed options say nothing. */
struct log_options {
    /* Each name is a heading, a number from 1, or a range of numbers. */
    struct name_list time_column, power_columns, gpu_columns, phase_column;
    const struct unit *time_unit, *power_unit;
    const char *date_order; /* "dmy" or "mdy" */
    double interval_s;      /* between a GPU's readings, where there are no timestamps */
    int gpus;               /* whose rows come in turn, where no column names them */
    bool summed;            /* a reading may be the total of several GPUs */

    bool has_rating; /* against which the caller checks the readings itself */

    bool used[LOG_OPTIONS]; /* readers mark those that have an effect */
};

/* Refuses an option that has had no effect on any of the input. */
bool log_options_check(const struct log_options *options, struct error *error);
