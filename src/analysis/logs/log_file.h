/* Reads power logs of every form into one recording. */
#pragma once

#include "analysis/recording.h"
#include "base/quantity.h"
#include "tables/stream.h"

/* The user's overrides of the guesses about a power log. Zeroed options override nothing. */
struct log_options {
    /* Each column is a heading, or a number from 1. */
    const char *time_column, *gpu_column, *phase_column;
    const char *counter_column; /* joules so far, in Wattshed's own logs */
    const char *const *power_columns;
    int power_column_count;

    const struct unit *time_unit, *power_unit;
    double interval_s; /* between a GPU's readings, where there are no timestamps */
};

/*
 * Both add to what `recording` holds: as more readings of its GPUs if they come at another time,
 * and otherwise as more GPUs. Warnings start with the path.
 */
bool log_read(struct stream *stream, const struct log_options *options, struct recording *recording,
              struct warnings *warnings, struct error *error);
bool log_read_file(const char *path, const struct log_options *options, struct recording *recording,
                   struct warnings *warnings, struct error *error);

/* The last step of log_read, for other sources. It empties `part`, and passes on `notes`. */
bool log_merge(const char *path, struct recording *part, struct warnings *notes,
               struct recording *recording, struct warnings *warnings, struct error *error);

/* The reader of each form, for log_read to choose from. */
bool log_is_json(const struct stream *stream);
bool log_json_read(struct stream *stream, const struct log_options *options,
                   struct recording *recording, struct warnings *warnings, struct error *error);
bool log_table_read(struct stream *stream, const struct log_options *options,
                    struct recording *recording, struct warnings *warnings, struct error *error);
