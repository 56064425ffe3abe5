/* `run --sidecar`, for wattshed.auto: a run beside the process that started it. */
#pragma once

#include "base/error.h"

/* Prints the variables that the process must set, as one line of JSON. */
bool sidecar_start(struct error *error);

/* Whether the process is still running: it ends us by writing to our input, or by closing it. */
bool sidecar_check(void);
