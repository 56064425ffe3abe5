#include "session/supervisor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/text.h"
#include "session/child.h"

#define GRACE_S 10           /* from SIGTERM to SIGKILL */
#define STRAGGLERS_GRACE_S 3 /* the same for what outlives the function's own process */
#define DYING_S 30           /* after SIGKILL, while the driver frees a process's memory */
#define POLL_S 0.02

enum { WATCH_POLL_MS = 100, KILL_ROUND_S = 1, DEPTH_MAX = 256 };

/* 0 if it has gone. Its name, which may hold anything, ends at the last bracket. */
static pid_t parent_of(pid_t pid)
{
    char path[32], line[256] = "";

    text_format(path, sizeof path, "/proc/%d/stat", (int)pid);

    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    const char *name_end = read(file, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
    close(file);
    return name_end ? (pid_t)strtol(name_end + strlen(") S"), NULL, 10) : 0;
}

static bool is_descendant(pid_t pid)
{
    pid_t ancestor = parent_of(pid), self = getpid();

    for (int depth = 0; ancestor > 1 && ancestor != self && depth < DEPTH_MAX; depth++)
        ancestor = parent_of(ancestor);
    return ancestor == self;
}

/* All are found first, since a parent that dies breaks the line to its children for a moment. */
static void signal_descendants(int number, pid_t spared)
{
    SCRATCH(scratch);
    DIR *listing = opendir("/proc");
    pid_t *found = NULL;
    int count = 0, capacity = 0;

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid == spared || !is_descendant(pid))
            continue;

        pid_t *more = arena_grow(&scratch, found, count, &capacity, sizeof *found);
        if (!more)
            break;
        found = more;
        found[count++] = pid;
    }
    if (listing)
        closedir(listing);
    for (int i = 0; i < count; i++)
        kill(found[i], number);
}

struct family {
    pid_t leader; /* which runs the function; 0 once it has ended */
    int status;
    bool empty;
};

static void reap(struct family *family)
{
    pid_t pid;
    int status;

    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        if (pid == family->leader)
            *family = (struct family){.status = shell_status(status)};
    family->empty = pid < 0;
}

static void await_end(struct family *family, bool of_all, double patience_s)
{
    double until_s = clock_now_s() + patience_s;

    for (reap(family); (of_all ? !family->empty : family->leader) && clock_now_s() < until_s;
         reap(family))
        clock_sleep(POLL_S);
}

/* The leader is killed last, since it has records to finish once its own child has gone. */
static void stop_family(struct family *family)
{
    if (!family->empty)
        signal_descendants(SIGTERM, 0);
    await_end(family, false, GRACE_S);
    if (family->leader) {
        signal_descendants(SIGKILL, family->leader);
        await_end(family, false, DYING_S);
    }
    await_end(family, true, STRAGGLERS_GRACE_S);
    for (int round = 0; !family->empty && round < DYING_S / KILL_ROUND_S; round++) {
        signal_descendants(SIGKILL, 0);
        await_end(family, true, KILL_ROUND_S);
    }
}

/* The caller asks for the stop by closing its side of the socket, as it also does by dying. */
static void supervise(int (*run)(void *context), void *context, int log, int socket)
{
    const int streams[] = {open("/dev/null", O_RDONLY | O_CLOEXEC), log, log};
    struct family family = {.status = 1};

    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (int i = 0; i < COUNT_OF(streams); i++)
        if (streams[i] >= 0)
            dup2(streams[i], i);

    pid_t leader = fork();
    if (leader == 0) {
        close(socket);
        _exit(run(context));
    }
    family.leader = max_int(leader, 0);
    while (family.leader && poll(&(struct pollfd){socket, POLLIN, 0}, 1, WATCH_POLL_MS) <= 0)
        reap(&family);
    stop_family(&family);

    struct supervised_end end = {0};
    end.status = family.status;
    end.survivors = !family.empty;
    send(socket, &end, sizeof end, MSG_NOSIGNAL);
}

bool supervisor_start(struct supervisor *supervisor, int (*run)(void *context), void *context,
                      int log, struct error *error)
{
    int ends[2];

    signal(SIGCHLD, SIG_DFL); /* if it came to us ignored, statuses would be lost */
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, "cannot start a process: %s", strerror(errno));
    *supervisor = (struct supervisor){fork(), ends[0]};
    if (supervisor->pid == 0) {
        close(ends[0]);
        supervise(run, context, log, ends[1]);
        _exit(0);
    }

    bool started =
        supervisor->pid > 0 || fail(error, "cannot start a process: %s", strerror(errno));
    close(ends[1]);
    if (!started)
        close(ends[0]);
    return started;
}

bool supervisor_has_ended(const struct supervisor *supervisor)
{
    return poll(&(struct pollfd){supervisor->socket, POLLIN, 0}, 1, 0) > 0;
}

struct supervised_end supervisor_stop(struct supervisor *supervisor)
{
    struct supervised_end end = {.status = KILLED + SIGKILL, .survivors = true};

    shutdown(supervisor->socket, SHUT_WR);
    TEMP_FAILURE_RETRY(recv(supervisor->socket, &end, sizeof end, MSG_WAITALL));
    close(supervisor->socket);
    waitpid(supervisor->pid, NULL, 0);
    return end;
}
