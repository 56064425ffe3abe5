/* Power logs that are tables: those of nvidia-smi, dmon, Grafana and anyone's own script. */
#pragma once

#include "analysis/recording.h"
#include "formats/log_options.h"
#include "formats/stream.h"

bool log_table_read(struct stream *stream, const struct log_options *options,
                    struct recording *recording, struct warnings *warnings, struct error *error);

/* A number that is a time: in `unit`, or if that is NULL in whichever makes it a recent date. */
double log_time_s(double number, const struct unit *unit);

/* Times that are numbers count from 1970 if they are past this. */
#define EARLIEST_DATE_S 1e9

/* From here up a value is no reading: DCGM writes a huge number for none. */
#define SENTINEL_W 1e9
