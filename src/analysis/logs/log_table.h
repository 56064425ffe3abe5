/* Power logs that are tables: those of nvidia-smi, dmon, Grafana and anyone's own script. */
#pragma once

#include "analysis/logs/log_options.h"
#include "analysis/recording.h"
#include "tables/stream.h"

bool log_table_read(struct stream *stream, const struct log_options *options,
                    struct recording *recording, struct warnings *warnings, struct error *error);
