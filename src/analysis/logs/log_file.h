/* Reads power logs of every form into one recording. */
#pragma once

#include "analysis/logs/log_options.h"
#include "analysis/recording.h"
#include "tables/stream.h"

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
