/* Grid events as a table: a row for each event, or for each step of a schedule. */
#pragma once

#include "site/files/grid_limits.h"
#include "site/files/grid_time.h"

/* Cuts up the text. */
bool grid_table_parse(const char *path, char *text, struct grid_clock *clock, struct claims *claims,
                      struct warnings *warnings, struct error *error);
