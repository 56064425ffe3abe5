/* Reads power logs of every form, and run folders, into one recording. */
#pragma once

#include "analysis/recording.h"
#include "formats/log_options.h"
#include "formats/stream.h"

/*
 * Both add to what `recording` holds: as more readings of its GPUs if they come at another time,
 * and otherwise as more GPUs. Warnings start with the path.
 */
bool log_read(struct stream *stream, const struct log_options *options, struct recording *recording,
              struct warnings *warnings, struct error *error);
bool log_read_folder(const char *folder, struct recording *recording, struct warnings *warnings,
                     struct error *error);
