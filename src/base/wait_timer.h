/*
 * Times the waits of a thread that polls. Its process may be stopped, as by Ctrl-Z or a scheduler,
 * along with whatever it waits for. So every wait begins again after a lapse in the polling.
 */
#pragma once

#include "base/util.h"

#define LAPSE_S 2

struct wait_timer {
    double polled_s, woke_s;
};

/* Call at the start of every poll. */
static inline void wait_timer_keep(struct wait_timer *wait_timer, double now_s)
{
    if (now_s - wait_timer->polled_s > LAPSE_S)
        wait_timer->woke_s = now_s;
    wait_timer->polled_s = now_s;
}

static inline double wait_timer_waited_s(const struct wait_timer *wait_timer, double since_s)
{
    return wait_timer->polled_s - greater(since_s, wait_timer->woke_s);
}
