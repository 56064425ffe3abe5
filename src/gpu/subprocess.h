/*
 * A function that runs in a child process, and answers in memory that the two share. A driver
 * that hangs or crashes then costs only the child, and CUDA never starts in the parent.
 */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"

struct subprocess {
    void *shared;
    size_t size;
    pid_t child; /* 0 unless it may be running */
};

/* Returns the shared memory, which is zeroed; or NULL. */
void *subprocess_open(struct subprocess *subprocess, size_t size, struct error *error);

/* The child dies with the calling thread, and holds none of the caller's sockets or pipes. */
bool subprocess_start(struct subprocess *subprocess, void (*run)(void *shared),
                      struct error *error);

/* Ends the child at once, from any of its threads. */
_Noreturn void subprocess_finish(void);

bool subprocess_has_ended(struct subprocess *subprocess);

/* Starts the child, and kills it if it takes over `timeout_s`. Fails only if it cannot start. */
bool subprocess_run(struct subprocess *subprocess, void (*run)(void *shared), double timeout_s,
                    struct error *error);

/* Kills the child if it is running, and frees the memory. */
void subprocess_close(struct subprocess *subprocess);
