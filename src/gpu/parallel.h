/* Runs a task for each GPU in a thread of its own, so that a GPU that hangs holds up no other. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/*
 * Each thread works on a copy of its task, which is copied back only if the thread ends within
 * `timeout_s`. It fails only if a thread cannot be started, and even then runs the other tasks.
 */
bool parallel_run(void (*run)(void *task), void *tasks, size_t size, int count, double timeout_s,
                  struct error *error);
