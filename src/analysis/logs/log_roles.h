/* Chooses which columns of a power log to read, from their headings and first values. */
#pragma once

#include "analysis/logs/log_layout.h"
#include "analysis/logs/log_sample.h"

#define NO_POWER "no column holds power readings (log power.draw, or set --power-column)"

/* One way to read the log. */
struct guess {
    const struct log_options *options;
    struct layout *layout;
    struct warnings warnings;
    struct record header; /* empty without one */
    struct log_sample sample;
    int width;
    struct heading headings[CELLS_MAX];
    struct column_traits traits[CELLS_MAX];
};

/* Fills in the layout, given all that comes before `width`. */
bool roles_assign(struct guess *guess, struct error *error);
