/* Profiles kept between runs, so that the same job need not be probed again. */
#pragma once

#include "base/file.h"
#include "plan/profile.h"
#include "session/rank_table.h"

/* The file for a job, named by its GPU models, power limits, schedule and shapes. */
bool cache_name(const char *folder, const struct rank_table *rank_table, const struct graph *graph,
                struct path *path, struct error *error);

/* NULL if there is none, or it cannot be read: it will be learnt again. */
const struct profile *cache_load(const struct path *path, struct arena *arena);

bool cache_store(const char *folder, const struct path *path, const struct profile *profile,
                 struct error *error);
