#include "base/thread.h"

#include <signal.h>

#include "base/clock.h"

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

/* Joining by the monotonic clock needs glibc 2.31. */
bool thread_join(pthread_t thread, double until_s)
{
    struct timespec until = clock_timespec(clock_epoch_s() + until_s - clock_now_s());
    bool joined = pthread_timedjoin_np(thread, NULL, &until) == 0;

    if (!joined)
        pthread_detach(thread);
    return joined;
}

void thread_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, double until_s)
{
    struct timespec until = clock_timespec(until_s);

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
