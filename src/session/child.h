/* A wrapped command: it gets our streams and our signals, and we return its status. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/error.h"

struct child {
    pid_t pid;
    int signals;    /* becomes readable when `child_check` has something to do */
    int status;     /* as a shell gives it, once the child has ended */
    bool signalled; /* a signal that is meant for the job has come, by way of us or not */
};

/* If the command cannot be started, `status` says why as a shell would. */
bool child_start(struct child *child, char **command, struct error *error);

/* Passes on any signals. Returns whether the child is still running. */
bool child_check(struct child *child);

/* Blocks the signals that are meant for the job, and returns them. */
sigset_t block_signals(void);

/* Whether one of those has come, for a caller that does not read them. */
bool is_signal_pending(void);

enum process_group { OUR_GROUP, OWN_GROUP };

/* Starts a program with default signal handling. Each of `streams` that is not -1 replaces ours. */
pid_t spawn(char **command, const int streams[3], enum process_group group, struct error *error);

/*
 * Waits for output from a program in a group of its own, and meanwhile lends it the terminal if it
 * needs that, as sudo does for a password. Returns whether it did.
 */
bool lend_terminal_until_output(pid_t pid, int output);
