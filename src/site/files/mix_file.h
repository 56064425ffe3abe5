/* The jobs that `fleet size` composes: a table of `trace,copies,gpu_rating_w`, and their logs. */
#pragma once

#include "base/file.h"
#include "site/sizing/sizing.h"

/* Reads the table alone. Each trace's name is its path as written. */
bool mix_read(const char *path, struct arena *arena, struct mix *mix, struct error *error);

/* Where a trace of the table at `path` lies. */
bool mix_locate(const char *path, const struct job_trace *trace, struct path *found,
                struct error *error);

/* Reads the logs. `interval_s` is between readings that have no timestamps, or NAN. */
bool mix_read_traces(const char *path, double interval_s, const struct sizing_terms *terms,
                     struct arena *arena, struct mix *mix, struct warnings *warnings,
                     struct error *error);
