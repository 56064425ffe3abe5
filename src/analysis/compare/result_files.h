/* The runs that `compare` reads: the rows of a table, or a run folder. */
#pragma once

#include "analysis/compare/result.h"

/* Adds the runs at `path` to the list. */
bool run_results_read(const char *path, struct arena *arena, struct run_results *runs,
                      struct warnings *warnings, struct error *error);
