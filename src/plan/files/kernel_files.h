/* The inputs of `plan kernels`: a table of costs, and a list or trace of launches. */
#pragma once

#include "base/names.h"
#include "plan/kernels/regions.h"

enum { KERNEL_TABLE_VERSION = 1 };

/* Free `names` even if reading fails. */
struct kernel_catalogue {
    const char *path;
    struct kernel_table table;
    struct names names; /* of its kernels */
};

bool kernel_table_read(const char *path, struct arena *arena, struct kernel_catalogue *catalogue,
                       struct error *error);

/* Sets the sequence's table and launches. `passes->ops` is NULL if the file marks none. */
bool sequence_read(const char *path, const struct kernel_catalogue *catalogue, struct arena *arena,
                   struct sequence *sequence, struct pass_marks *passes, struct warnings *warnings,
                   struct error *error);
