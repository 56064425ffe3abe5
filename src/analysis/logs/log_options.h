/* The user's overrides of the guesses about a power log. Zeroed options override nothing. */
#pragma once

#include "base/quantity.h"

struct log_options {
    /* Each column is a heading, or a number from 1. */
    const char *time_column, *gpu_column, *phase_column;
    const char *counter_column; /* joules so far, in Wattshed's own logs */
    const char *const *power_columns;
    int power_column_count;

    const struct unit *time_unit, *power_unit;
    double interval_s; /* between a GPU's readings, where there are no timestamps */
};
