/* Real time. State machines never call these: they are told the time. */
#pragma once

#include <time.h>

#include "base/util.h"

double clock_now_s(void);   /* monotonic, and the same in every process */
double clock_epoch_s(void); /* since 1970, by the system's clock, which may be set */
void clock_sleep(double seconds);

struct timespec clock_timespec(double seconds);

#define POLL_GAP_MAX_S 2

struct wait_timer {
    double polled_s, woke_s;
};

/* Call at the start of every poll. */
static inline void wait_timer_tick(struct wait_timer *wait_timer, double now_s)
{
    if (now_s - wait_timer->polled_s > POLL_GAP_MAX_S)
        wait_timer->woke_s = now_s;
    wait_timer->polled_s = now_s;
}

static inline double wait_timer_waited_s(const struct wait_timer *wait_timer, double since_s)
{
    return wait_timer->polled_s - greater(since_s, wait_timer->woke_s);
}
