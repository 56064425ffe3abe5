/*
 * Runs a function in a process of its own, and ends every process that comes of it. A supervisor
 * stands between the two. It adopts orphans, so a process that starts a new session does not
 * escape, and it does its work even if the caller is killed.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct supervisor {
    pid_t pid;
    int socket;
};

struct supervised_end {
    int status;     /* the function's, as a shell gives it */
    bool survivors; /* some process could not be killed */
};

/*
 * The function reads nothing, writes to `log`, and has no terminal. The caller must have no other
 * thread, and must have called `block_signals`.
 */
bool supervisor_start(struct supervisor *supervisor, int (*run)(void *context), void *context,
                      int log, struct error *error);

/* Whether the function has returned, and what it left has been stopped. */
bool supervisor_has_ended(const struct supervisor *supervisor);

/* Sends SIGTERM to every process and later SIGKILL, unless they have ended. Waits for them all. */
struct supervised_end supervisor_stop(struct supervisor *supervisor);
