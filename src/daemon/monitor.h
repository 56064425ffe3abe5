/*
 * The thread that reads one GPU, and bills its jobs. It is apart from the worker so that no change
 * of clock waits behind a reading, and so that a GPU whose sensors hang can still be restored.
 */
#pragma once

#include "daemon/gpu_state.h"

/* The thread's function, for a `struct gpu_state`. It returns once the daemon is stopping. */
void *monitor_run(void *state);
