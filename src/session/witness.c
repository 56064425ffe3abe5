#include "session/witness.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/util.h"
#include "session/install.h"

#define WITNESS_NAME "signal-witness" /* which `pkill wattshed` misses */

#define MEMORY_S 1  /* by which a witness may get a signal before the process that asks about it */
#define ECHO_S 0.25 /* within which a parent passes on its own copy */

enum { SIGHTINGS_MAX = 64, ANSWER_PATIENCE_S = 5 };

/* The same message asks and answers. */
struct question {
    struct signal_arrival arrival;
    pid_t parent; /* of the process that asks */
    bool seen;
};

struct sighting {
    struct signal_arrival arrival;
    bool answered, echoed;
};

/* Its signals are blocked, so that none is missed while it loads. Returns 0 on failure. */
static pid_t spawn_witness(char **arguments, int socket, enum process_group group)
{
    struct spawn_options options = {{socket, socket, socket}, group, .blocks_signals = true};
    struct path program;
    struct error unused;

    if (!installed_path(WITNESS_NAME, &program, &unused))
        return 0;
    return max_int(spawn(program.text, arguments, options, &unused), 0);
}

struct witness witness_start(char **command, enum process_group group)
{
    SCRATCH(scratch);
    const struct timeval patience = {.tv_sec = ANSWER_PATIENCE_S};
    size_t count = 0;
    int ends[2];

    while (command[count])
        count++;
    char **arguments = NEW(&scratch, char *, count + 2);
    if (!arguments || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return (struct witness){0, -1};
    arguments[0] = WITNESS_NAME;
    memcpy(arguments + 1, command, count * sizeof *command);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);

    struct witness witness = {spawn_witness(arguments, ends[1], group), ends[0]};
    close(ends[1]);
    return witness;
}

void witness_stop(struct witness *witness)
{
    if (witness->pid && kill(witness->pid, SIGKILL) == 0)
        waitpid(witness->pid, NULL, 0);
    if (witness->socket >= 0)
        close(witness->socket);
    *witness = (struct witness){0, -1};
}

bool witness_has_seen(const struct witness *witness, struct signal_arrival arrival)
{
    struct question question = {.arrival = arrival, .parent = getppid()};

    if (!witness->pid || send(witness->socket, &question, sizeof question, MSG_NOSIGNAL) < 0)
        return false;
    /* An answer that came too late for an earlier question is skipped. */
    while (TEMP_FAILURE_RETRY(recv(witness->socket, &question, sizeof question, 0)) > 0)
        if (question.arrival.at_s == arrival.at_s)
            return question.seen;
    return false;
}

/* A parent such as sudo passes on its own copy of a signal that another process has sent to all. */
static bool is_echo(const struct sighting *sighting, const struct question *question)
{
    struct signal_arrival seen = sighting->arrival, asked = question->arrival;

    return !sighting->echoed && asked.sender == question->parent && seen.sender != 0 &&
           seen.sender != asked.sender && seen.at_s > asked.at_s - ECHO_S;
}

static bool find_sighting(struct sighting *sightings, const struct question *question)
{
    struct signal_arrival asked = question->arrival;
    struct sighting *first = NULL;

    for (struct sighting *each = sightings; each < sightings + SIGHTINGS_MAX; each++) {
        if (each->arrival.number != asked.number || each->arrival.at_s < asked.at_s - MEMORY_S)
            continue;
        if (is_echo(each, question)) {
            each->echoed = true;
            return true;
        }
        if (!each->answered && (!first || each->arrival.at_s < first->arrival.at_s))
            first = each;
    }
    if (first)
        first->answered = true;
    return first;
}

int witness_main(void)
{
    struct sighting sightings[SIGHTINGS_MAX] = {0};
    struct signalfd_siginfo signal;
    struct question question;
    unsigned count = 0;
    sigset_t all;

    sigfillset(&all);

    int signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    struct pollfd waits[] = {{signals, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    for (;;) {
        poll(waits, COUNT_OF(waits), -1);
        while (read(signals, &signal, sizeof signal) == sizeof signal)
            sightings[count++ % SIGHTINGS_MAX] = (struct sighting){
                .arrival = {(int)signal.ssi_signo, (pid_t)signal.ssi_pid, clock_now_s()}};
        if (!waits[1].revents)
            continue;
        if (recv(STDIN_FILENO, &question, sizeof question, 0) != sizeof question)
            return 0;
        question.seen = find_sighting(sightings, &question);
        send(STDIN_FILENO, &question, sizeof question, MSG_NOSIGNAL);
    }
}
