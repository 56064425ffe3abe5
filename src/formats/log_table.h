/* Power logs that are tables: those of nvidia-smi, dmon, Grafana and anyone's own script. */
#pragma once

#include "analysis/recording.h"
#include "formats/log_options.h"
#include "formats/stream.h"

bool log_table_read(struct stream *stream, const struct log_options *options,
                    struct recording *recording, struct warnings *warnings, struct error *error);
