/* Real time. State machines never call these: they are told the time. */
#pragma once

#include <time.h>

#include "base/util.h"

double clock_now_s(void);   /* monotonic, and the same in every process */
double clock_epoch_s(void); /* since 1970, by the system's clock, which may be set */
void clock_sleep(double seconds);

struct timespec clock_timespec(double seconds);

#define POLL_GAP_MAX_S 2 /* a longer gap between polls means that this process was suspended */

/* Times a wait for another process, starting again whenever this one has been suspended. */
struct wait_timer {
    double polled_s, woke_s;
};

/* Call at the start of every poll. */
static inline void wait_timer_tick(struct wait_timer *timer, double now_s)
{
    if (now_s - timer->polled_s > POLL_GAP_MAX_S)
        timer->woke_s = now_s;
    timer->polled_s = now_s;
}

static inline double wait_timer_waited_s(const struct wait_timer *timer, double since_s)
{
    return timer->polled_s - greater(since_s, timer->woke_s);
}
