#include "gpu/subprocess.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

#define POLL_S 0.001
#define DYING_S 2 /* one that is inside the driver may never end */

enum { STANDARD_STREAMS = 3, DESCRIPTORS_MAX = 1024 };

void *subprocess_open(struct subprocess *subprocess, size_t size, struct error *error)
{
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    *subprocess = (struct subprocess){.shared = shared == MAP_FAILED ? NULL : shared, .size = size};
    if (!subprocess->shared)
        error_set(error, false, "out of memory");
    return subprocess->shared;
}

/* A lease lasts, and a private daemon runs, for as long as any process holds its other end. */
static void close_links(void)
{
    struct stat status;

    for (int descriptor = STANDARD_STREAMS; descriptor < DESCRIPTORS_MAX; descriptor++)
        if (fstat(descriptor, &status) == 0 &&
            (S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode)))
            close(descriptor);
}

void subprocess_finish(void)
{
    _exit(0);
}

bool subprocess_start(struct subprocess *subprocess, void (*run)(void *shared), struct error *error)
{
    pid_t parent = getpid(), child = fork();

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close_links();
        if (getppid() == parent)
            run(subprocess->shared);
        subprocess_finish();
    }
    subprocess->child = max_int(child, 0);
    return child > 0 || fail(error, "cannot start a process: %s", strerror(errno));
}

bool subprocess_has_ended(struct subprocess *subprocess)
{
    if (subprocess->child && waitpid(subprocess->child, NULL, WNOHANG) != 0)
        subprocess->child = 0;
    return !subprocess->child;
}

static void await_end(struct subprocess *subprocess, double timeout_s)
{
    double until_s = clock_now_s() + timeout_s;

    while (!subprocess_has_ended(subprocess) && clock_now_s() < until_s)
        clock_sleep(POLL_S);
}

static void stop(struct subprocess *subprocess)
{
    if (subprocess->child)
        kill(subprocess->child, SIGKILL);
    await_end(subprocess, DYING_S);
    subprocess->child = 0;
}

bool subprocess_run(struct subprocess *subprocess, void (*run)(void *shared), double timeout_s,
                    struct error *error)
{
    if (!subprocess_start(subprocess, run, error))
        return false;
    await_end(subprocess, timeout_s);
    stop(subprocess);
    return true;
}

void subprocess_close(struct subprocess *subprocess)
{
    stop(subprocess);
    if (subprocess->shared)
        munmap(subprocess->shared, subprocess->size);
    subprocess->shared = NULL;
}
