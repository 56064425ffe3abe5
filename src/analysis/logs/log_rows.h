/* Takes the readings from a table's rows, whether those are lines of text or records in JSON. */
#pragma once

#include "analysis/logs/gpu_splitter.h"
#include "analysis/logs/log_layout.h"

struct log_rows {
    struct log_reader *reader;
    struct layout layout;
    double series_scale[CELLS_MAX];
    bool names_gpus; /* by a column, or by having a column for each */
    struct gpu_splitter splitter;
    long count;
    double last_s;
    long rises, falls; /* of the time, in the rows that took the general path */
};

/* Settles the layout. The result lies in the reader's arena, and is NULL after a failure. */
struct log_rows *log_rows_begin(struct log_reader *reader, const struct log_sample *sample,
                                struct error *error);

bool log_rows_has_reading(const struct log_rows *rows, const struct record *row);
bool log_rows_take(struct log_rows *rows, const struct record *row, struct error *error);

/* Leaves out a row for the reason in `fault`. */
bool log_rows_skip(struct log_rows *rows, const struct record *row, const struct error *fault,
                   struct error *error);

bool log_rows_finish(struct log_rows *rows, struct error *error);
