/* Starts other programs. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

enum process_group { OUR_GROUP, OWN_GROUP };

struct spawn_options {
    int streams[3]; /* each that is not -1 replaces ours */
    enum process_group group;
    bool blocks_signals; /* all of them, from its first instruction; otherwise it blocks none */
};

/* Returns -1 on failure, and leaves the cause in errno too. */
pid_t spawn(const char *program, char **arguments, struct spawn_options options,
            struct error *error);
