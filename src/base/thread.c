#include "base/thread.h"

#include <signal.h>
#include <time.h>

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, const char *name)
{
    sigset_t all, old;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (started)
        pthread_setname_np(*thread, name);
    return started;
}

void thread_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, double until_s)
{
    struct timespec until = {.tv_sec = (time_t)until_s};

    until.tv_nsec = (long)(1e9 * (until_s - (double)until.tv_sec));
    pthread_cond_timedwait(condition, mutex, &until);
}

void thread_init_condition(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}
