#include "base/clock.h"

#include <errno.h>

static double read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double clock_now_s(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double clock_epoch_s(void)
{
    return read_clock(CLOCK_REALTIME);
}

struct timespec clock_timespec(double seconds)
{
    time_t whole = (time_t)seconds;

    return (struct timespec){.tv_sec = whole, .tv_nsec = (long)(1e9 * (seconds - (double)whole))};
}

void clock_sleep(double seconds)
{
    if (seconds <= 0)
        return;

    struct timespec left = clock_timespec(seconds);
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}
