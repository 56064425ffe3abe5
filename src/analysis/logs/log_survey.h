/* What each column of a table may hold, going by the options, its heading and its first values. */
#pragma once

#include "analysis/logs/log_layout.h"
#include "analysis/logs/log_traits.h"

struct survey {
    struct log_reader *reader;
    const struct log_sample *sample;
    struct layout *layout; /* which is being settled */
    int width;
    struct heading headings[CELLS_MAX];
    struct column_traits traits[CELLS_MAX];
};

/* The caller sets the first four fields. Fails if an option names no column. */
bool survey_columns(struct survey *survey, struct error *error);

/* UUIDs, bus ids, or small indices that rise again and again. */
bool survey_names_gpus(const struct survey *survey, int column);

/* A time must be in order for each GPU, so the layout must have its GPU and host by then. */
bool survey_can_fill(const struct survey *survey, int column, enum role role);

/* Both columns must have one role. */
bool survey_is_better(const struct survey *survey, int column, int other);

/* The best column for a role, leaving out `except`; or -1. */
int survey_find_best(const struct survey *survey, enum role role, int except);

/* The part of layout_settle that chooses the columns of readings. */
void settle_power(struct survey *survey);

static inline const char *heading_of(const struct survey *survey, int column)
{
    return record_cell(&survey->sample->header, column);
}

static inline bool is_most(const struct survey *survey, int cells)
{
    return 2 * cells > survey->sample->rows;
}
