#include "session/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"

/* How long a signal is held, for a scheduler that signals processes one by one to reach them all.
 */
#define HOLD_S 0.25

/* timeout(1) signals its child and then the group, at once. The job is to get that as one. */
#define REPEAT_S 0.05

enum { STOP_POLL_MS = 20, HELD_MAX = 64 };

/* Goes with a signal that is passed on, so that a Wattshed within knows it was for that alone. */
enum { PASSED_ON = 0x77617474 };

static bool has_stopped(pid_t pid)
{
    siginfo_t change = {0};

    return waitid(P_PID, (id_t)pid, &change, WSTOPPED | WNOHANG) == 0 && change.si_pid == pid;
}

static void take_terminal_back(int terminal)
{
    sigset_t stop, before;

    sigemptyset(&stop);
    sigaddset(&stop, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &stop, &before);
    tcsetpgrp(terminal, getpgrp());
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

bool lend_terminal_until_output(pid_t pid, int output)
{
    int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);

    if (terminal < 0)
        return false;
    while (poll(&(struct pollfd){output, POLLIN, 0}, 1, STOP_POLL_MS) == 0)
        /* From the background this stops us too, until the user brings us forward. */
        if (has_stopped(pid))
            kill(-pid, tcsetpgrp(terminal, pid) == 0 ? SIGCONT : SIGKILL);
    bool lent = tcgetpgrp(terminal) == pid;
    if (lent)
        take_terminal_back(terminal);
    close(terminal);
    return lent;
}

static const int handled[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                              SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE, SIGXFSZ};

/* A closed pipe or a limit on the size of files must fail a write, and not end the session. */
static bool is_meant_for_job(int number)
{
    return number != SIGCHLD && number != SIGPIPE && number != SIGXFSZ;
}

bool is_signal_pending(void)
{
    sigset_t pending;

    sigpending(&pending);
    for (int i = 0; i < COUNT_OF(handled); i++)
        if (is_meant_for_job(handled[i]) && sigismember(&pending, handled[i]))
            return true;
    return false;
}

void block_write_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

sigset_t block_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    for (int i = 0; i < COUNT_OF(handled); i++)
        sigaddset(&signals, handled[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

int await_signal(double patience_s)
{
    sigset_t signals = block_signals();
    struct timespec patience = clock_timespec(patience_s);
    int number = sigtimedwait(&signals, NULL, &patience);
    struct sigaction hangup;

    if (number == SIGHUP && sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
        return 0;
    return number > 0 && is_meant_for_job(number) ? number : 0;
}

int shell_status(int wait_status)
{
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : KILLED + WTERMSIG(wait_status);
}

/* The signals that have come and are not yet passed on or dropped, oldest first. */
struct held_signals {
    int count;
    struct signal_arrival items[HELD_MAX];
    struct signal_arrival dropped; /* the latest that had reached the job by itself */
};

static bool is_repeat(struct signal_arrival first, struct signal_arrival second)
{
    return first.number == second.number && first.sender == second.sender &&
           second.at_s - first.at_s < REPEAT_S;
}

static void pass_on(const struct child *child, int number)
{
    sigqueue(child->pid, number, (union sigval){.sival_int = PASSED_ON});
}

static void take_signals(struct child *child, struct held_signals *held)
{
    struct signalfd_siginfo signal;

    while (read(child->signals, &signal, sizeof signal) == sizeof signal) {
        struct signal_arrival arrival = {(int)signal.ssi_signo, (pid_t)signal.ssi_pid,
                                         clock_now_s()};

        if (!is_meant_for_job(arrival.number))
            continue;
        child->signalled = true;
        if (signal.ssi_code == SI_QUEUE && signal.ssi_int == PASSED_ON)
            pass_on(child, arrival.number);
        else if (held->count < HELD_MAX)
            held->items[held->count++] = arrival;
    }
}

/* A job may have left our process group, and then what is sent to that misses it. */
static bool has_reached_job(const struct child *child, struct signal_arrival arrival)
{
    bool to_group = witness_has_seen(&child->in_group, arrival);
    bool to_all = witness_has_seen(&child->apart, arrival);

    return to_all || (to_group && getpgid(child->pid) == getpgrp());
}

/* Returns the milliseconds until the next is due, or -1 if none is held. */
static int release_signals(const struct child *child, struct held_signals *held)
{
    while (held->count > 0) {
        struct signal_arrival oldest = held->items[0];
        double left_s = oldest.at_s + HOLD_S - clock_now_s();

        if (left_s > 0)
            return 1 + (int)(1e3 * left_s);
        if (has_reached_job(child, oldest))
            held->dropped = oldest;
        else if (!is_repeat(held->dropped, oldest))
            pass_on(child, oldest.number);
        memmove(held->items, held->items + 1, (size_t)--held->count * sizeof *held->items);
    }
    return -1;
}

static void *watch_child(void *argument)
{
    struct child *child = argument;
    struct held_signals held = {0};
    int status = 0;

    while (waitpid(child->pid, &status, WNOHANG) == 0) {
        poll(&(struct pollfd){child->signals, POLLIN, 0}, 1, release_signals(child, &held));
        take_signals(child, &held);
    }
    child->status = shell_status(status);
    eventfd_write(child->ended, 1);
    return NULL;
}

static void release_child(struct child *child)
{
    witness_stop(&child->in_group);
    witness_stop(&child->apart);
    close(child->signals);
    close(child->ended);
}

static bool start_watched(struct child *child, char **command, struct error *error)
{
    if (child->signals < 0 || child->ended < 0)
        return fail(error, "cannot watch signals: %s", strerror(errno));
    child->pid = spawn(*command, command, (struct spawn_options){.streams = {-1, -1, -1}}, error);
    if (child->pid < 0) {
        child->status = errno == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
        return false;
    }
    child->has_thread = thread_start(&child->thread, watch_child, child, "wattshed-job");
    if (!child->has_thread)
        watch_child(child); /* the job matters more than whatever else the caller would do */
    return true;
}

/* Signals are blocked last, since one that a witness saw before the job began would be lost. */
bool child_start(struct child *child, char **command, struct error *error)
{
    signal(SIGCHLD, SIG_DFL); /* if it came to us ignored, the child's status would be lost */
    *child = (struct child){.status = 1, .ended = eventfd(0, EFD_CLOEXEC)};
    child->in_group = witness_start(command, OUR_GROUP);
    child->apart = witness_start(command, OWN_GROUP);

    sigset_t signals = block_signals();
    child->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (start_watched(child, command, error))
        return true;
    release_child(child);
    return false;
}

void child_wait(struct child *child)
{
    if (child->has_thread)
        pthread_join(child->thread, NULL);
    release_child(child);
}
