/* A job's curve of time against energy, as a table. */
#pragma once

#include "plan/timeline.h"

bool frontier_write(const char *path, const struct curve *frontier, struct cost baseline,
                    struct error *error);
