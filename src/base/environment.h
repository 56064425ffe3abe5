/* The process's environment. */
#pragma once

#include <stdlib.h>

#define ENV_SIMULATION "WATTSHED_SIMULATION" /* the file of the simulated GPUs */

/* A variable's value, or NULL if it is unset or empty. */
static inline const char *environment(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}
