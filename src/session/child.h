/* A wrapped command: it gets our streams, each of our signals once, and we return its status. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/error.h"
#include "session/witness.h"

/* Exit statuses, as a shell gives them. A signal's number is added to the last. */
enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127, KILLED = 128 };

struct child {
    pid_t pid;
    int ended;             /* becomes readable when it has */
    int status;            /* as a shell gives it, after `child_wait` */
    atomic_bool signalled; /* a signal that is meant for the job has come, by way of us or not */

    int signals;
    struct witness in_group, apart;
    pthread_t thread; /* which passes on signals, however busy the caller is */
    bool has_thread;
};

/* If the command cannot be started, `status` says why as a shell would. */
bool child_start(struct child *child, char **command, struct error *error);

/* Waits for a child that has started to end. */
void child_wait(struct child *child);

/* Makes a write to a closed pipe, or past a limit on a file's size, fail and not end the process.
 */
void block_write_signals(void);

/* Blocks the signals that are meant for the job, and returns them. */
sigset_t block_signals(void);

/* Whether one of those has come, for a caller that does not read them. */
bool is_signal_pending(void);

/*
 * With those blocked, waits a while for one, or for a child to end. Returns the signal's number, or
 * 0 for none. A hangup does not count under nohup.
 */
int await_signal(double patience_s);

/* The status that a shell gives for what `waitpid` has reported. */
int shell_status(int wait_status);

/*
 * Waits for output from a program in a group of its own, and meanwhile lends it the terminal if it
 * needs that, as sudo does for a password. Returns whether it did.
 */
bool lend_terminal_until_output(pid_t pid, int output);
