#include "session/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127, KILLED = 128 };
enum { STOP_POLL_MS = 20 };

pid_t spawn(char **command, const int streams[3], enum process_group group, struct error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t pid;

    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK |
                                              (group == OWN_GROUP ? POSIX_SPAWN_SETPGROUP : 0));
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++)
        if (streams[i] >= 0)
            posix_spawn_file_actions_adddup2(&actions, streams[i], i);

    int code = posix_spawnp(&pid, command[0], &actions, &attributes, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (code == 0)
        return pid;
    error_set(error, false, "cannot run %s: %s", command[0], strerror(code));
    errno = code;
    return -1;
}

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

sigset_t block_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    for (int i = 0; i < COUNT_OF(handled); i++)
        sigaddset(&signals, handled[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

bool child_start(struct child *child, char **command, struct error *error)
{
    sigset_t signals = block_signals();

    signal(SIGCHLD, SIG_DFL); /* if it came to us ignored, the child's status would be lost */

    *child =
        (struct child){.signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), .status = 1};
    if (child->signals < 0)
        return fail(error, "cannot watch signals: %s", strerror(errno));
    child->pid = spawn(command, (const int[]){-1, -1, -1}, OUR_GROUP, error);
    if (child->pid < 0)
        child->status = errno == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
    return child->pid > 0;
}

/* A terminal signals its whole foreground group, so the child has had those already. */
static bool is_from_keyboard(const struct signalfd_siginfo *signal)
{
    return signal->ssi_code == SI_KERNEL && signal->ssi_signo != SIGHUP;
}

bool child_check(struct child *child)
{
    struct signalfd_siginfo signal;
    int status;

    while (read(child->signals, &signal, sizeof signal) == sizeof signal) {
        if (!is_meant_for_job((int)signal.ssi_signo))
            continue;
        child->signalled = true;
        if (!is_from_keyboard(&signal))
            kill(child->pid, (int)signal.ssi_signo);
    }
    if (waitpid(child->pid, &status, WNOHANG) != child->pid)
        return true;
    child->status = WIFEXITED(status) ? WEXITSTATUS(status) : KILLED + WTERMSIG(status);
    return false;
}
