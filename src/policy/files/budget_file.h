/* A file that holds one power, such as "690" or "2.3 kW", and may be rewritten at any time. */
#pragma once

#include "tables/watched_file.h"

/* Waits for a file that is being written. */
bool budget_read(const char *path, double *budget_w, struct error *error);

struct watched_file budget_watch(const char *path);

/* Updates `budget_w`, which only a settled file can raise. Fails once for each fault. */
bool budget_reread(struct watched_file *file, double now_s, double *budget_w, struct error *error);
