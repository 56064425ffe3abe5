/* The runs that `compare` reads: the rows of a table, or a folder that `measure` wrote. */
#pragma once

#include "analysis/compare/result.h"

/* Adds the runs at `path` to the list. */
bool candidates_read(const char *path, struct arena *arena, struct candidates *runs,
                     struct warnings *warnings, struct error *error);
