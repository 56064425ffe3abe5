/* A wattshedd that serves one job, and ends when its starter does. */
#pragma once

#include "base/file.h"

enum privilege {
    AS_WE_ARE,
    THROUGH_SUDO,
    AS_SAVED_ROOT, /* we were started by sudo, and have become its user again */
};

/* A zeroed one is not running. */
struct private_daemon {
    pid_t pid;
    int input; /* its standard input */
    int output;
    enum privilege privilege;
    struct path socket;
};

/* If we are root through sudo, becomes the user who ran it, for all but starting the daemon. */
bool become_sudo_user(bool *became, struct error *error);

bool private_daemon_start(struct private_daemon *daemon, enum privilege privilege,
                          struct error *error);

/* Starts another in place of one that has ended. sudo may not ask for a password. */
bool private_daemon_restart(struct private_daemon *daemon, struct error *error);

/* Replays the journal if the daemon has died. Fails if a GPU may still be locked. */
bool private_daemon_check(struct private_daemon *daemon, struct error *error);

/* Waits until it has restored its GPUs and ended. Fails likewise. */
bool private_daemon_stop(struct private_daemon *daemon, struct error *error);

/* Gives the socket of the machine's daemon, or else starts a private one if that is allowed. */
bool find_daemon(struct private_daemon *daemon, bool was_root, bool sudo, struct path *socket,
                 struct error *error);
