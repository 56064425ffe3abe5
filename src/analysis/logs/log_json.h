/* Power logs in JSON: a Prometheus range query, or the system metrics of Weights & Biases. */
#pragma once

#include "analysis/logs/log_options.h"
#include "analysis/recording.h"
#include "tables/stream.h"

bool log_is_json(const struct stream *stream);

bool log_json_read(struct stream *stream, const struct log_options *options,
                   struct recording *recording, struct warnings *warnings, struct error *error);
