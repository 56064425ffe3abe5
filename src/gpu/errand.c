#include "gpu/errand.h"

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

void *errand_open(struct errand *errand, size_t size, struct error *error)
{
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    *errand = (struct errand){.shared = shared == MAP_FAILED ? NULL : shared, .size = size};
    if (!errand->shared)
        error_set(error, false, "out of memory");
    return errand->shared;
}

/* A lease lasts, and a private daemon runs, for as long as any process holds its other end. */
static void let_go_of_links(void)
{
    struct stat status;

    for (int descriptor = STANDARD_STREAMS; descriptor < DESCRIPTORS_MAX; descriptor++)
        if (fstat(descriptor, &status) == 0 &&
            (S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode)))
            close(descriptor);
}

void errand_finish(void)
{
    _exit(0);
}

bool errand_start(struct errand *errand, void (*run)(void *shared), struct error *error)
{
    pid_t parent = getpid(), child = fork();

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        let_go_of_links();
        if (getppid() == parent)
            run(errand->shared);
        errand_finish();
    }
    errand->child = max_int(child, 0);
    return child > 0 || fail(error, "cannot start a process: %s", strerror(errno));
}

bool errand_has_ended(struct errand *errand)
{
    if (errand->child && waitpid(errand->child, NULL, WNOHANG) != 0)
        errand->child = 0;
    return !errand->child;
}

static void await_end(struct errand *errand, double patience_s)
{
    double until_s = clock_now_s() + patience_s;

    while (!errand_has_ended(errand) && clock_now_s() < until_s)
        clock_sleep(POLL_S);
}

static void stop(struct errand *errand)
{
    if (errand->child)
        kill(errand->child, SIGKILL);
    await_end(errand, DYING_S);
    errand->child = 0;
}

bool errand_run(struct errand *errand, void (*run)(void *shared), double patience_s,
                struct error *error)
{
    if (!errand_start(errand, run, error))
        return false;
    await_end(errand, patience_s);
    stop(errand);
    return true;
}

void errand_close(struct errand *errand)
{
    stop(errand);
    if (errand->shared)
        munmap(errand->shared, errand->size);
    errand->shared = NULL;
}
