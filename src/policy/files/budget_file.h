/* A file that holds one power, such as "690" or "2.3 kW". */
#pragma once

#include "base/error.h"

/* Refuses all but a small plain file, so that it never waits. */
bool budget_read(const char *path, double *budget_w, struct error *error);
