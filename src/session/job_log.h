/* What the end of a job's output says of why it failed. */
#pragma once

#include "base/arena.h"

struct log_ending {
    bool out_of_memory;
    char **lines; /* the last few, after the one that names the cause; they end with NULL */
};

/* The lines are printable and hold no secrets. A log that cannot be read has none. */
struct log_ending job_log_read_ending(const char *path, struct arena *arena);
