/*
 * A signal does not say whether it was sent to one process, to its group or to a whole cgroup. A
 * witness is an idle process beside the job, which nobody signals on its own. So a signal that has
 * reached it has reached the job too, and is not to be passed on.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "session/spawn.h"

struct signal_arrival {
    int number;
    pid_t sender;
    double at_s;
};

struct witness {
    pid_t pid; /* 0 if it could not be started, and then it sees nothing */
    int socket;
};

/* It carries the job's command as its arguments, so that `pkill -f` finds both or neither. */
struct witness witness_start(char **command, enum process_group group);
void witness_stop(struct witness *witness);

/* Whether it got the signal that this process got. Each one that it gets answers for one only. */
bool witness_has_seen(const struct witness *witness, struct signal_arrival arrival);

/* Answers those questions on standard input, until that closes. */
int witness_main(void);
