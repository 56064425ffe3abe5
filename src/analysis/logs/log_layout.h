/*
 * Settles where a table's times, GPUs and readings stand. A column's meaning comes from an option,
 * its heading, or values that can mean only one thing. What is left open is a refusal, which shows
 * the columns and gives the options that would settle it.
 */
#pragma once

#include "analysis/logs/log_heading.h"
#include "analysis/logs/log_reader.h"
#include "analysis/logs/log_sample.h"

/* A column of readings. */
struct series {
    int column;
    const struct unit *unit; /* of a bare number */
    char name[GPU_NAME_SIZE];
};

struct layout {
    const struct log_sample *sample;
    char decimal_mark;
    int column[ROLE_POWER]; /* of each role before that one, or -1 */
    int width;              /* up to the last column that is read */

    const struct unit *time_unit;
    bool time_in_days; /* as a spreadsheet counts them */
    bool time_is_bare; /* numbers for which nothing gives a unit */
    bool time_is_whole, time_is_coarse;

    bool gpu_is_number, gpu_is_guessed, limit_bits, averaged, summed;
    bool needs_watts; /* only that unit shows a cell to be a reading */
    int spare_column; /* a second power column, for rows that lack the first; or -1 */
    int series_count; /* a wide table has one for each GPU */
    struct series series[CELLS_MAX];

    /* Columns of unknown meaning, which the rows may show to tell GPUs apart. */
    int turns_column, turns; /* one whose labels come in turn, and how many it has; or 0 */
    bool turns_are_numbered;
    int passed_column;         /* one that is headed like the GPU's, but was not taken; or -1 */
    bool is_steady[CELLS_MAX]; /* those that seldom change */

    char doubt[160];      /* the first thing that is left open */
    char suggestion[160]; /* the likeliest options that would settle all */
};

/* Errors lack the path. */
bool layout_settle(struct log_reader *reader, const struct log_sample *sample,
                   struct layout *layout, struct error *error);

/* Returns whether this doubt is the first. */
bool layout_doubt(struct layout *layout, const char *format, ...) PRINTF_LIKE(2, 3);
void layout_suggest(struct layout *layout, const char *format, ...) PRINTF_LIKE(2, 3);

/* If there is a doubt, refuses with that, the suggestion and the columns. */
bool layout_is_settled(const struct layout *layout, struct error *error);

/* Bare numbers that are further apart than this may well not be seconds. */
#define LONGEST_INTERVAL_S 33

const char *likely_time_unit(double interval);
