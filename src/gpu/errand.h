/*
 * A function that runs in a child process, and answers in memory that the two share. A driver
 * that hangs or crashes then costs only the child, and CUDA never starts in the parent.
 */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"

struct errand {
    void *shared;
    size_t size;
    pid_t child; /* 0 unless it may be running */
};

/* Returns the shared memory, which is zeroed; or NULL. */
void *errand_open(struct errand *errand, size_t size, struct error *error);

/* The child dies with the calling thread, and holds none of the caller's sockets or pipes. */
bool errand_start(struct errand *errand, void (*run)(void *shared), struct error *error);

/* Ends the child at once, from any of its threads. */
_Noreturn void errand_finish(void);

bool errand_has_ended(struct errand *errand);

/* Starts the child, and kills it if it takes over `patience_s`. Fails only if it cannot start. */
bool errand_run(struct errand *errand, void (*run)(void *shared), double patience_s,
                struct error *error);

/* Kills the child if it is running, and frees the memory. */
void errand_close(struct errand *errand);
