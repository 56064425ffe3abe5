/*
 * Times the waits of a thread that polls. Its process may be stopped, as by Ctrl-Z or a scheduler,
 * along with whatever it waits for. So every wait begins again after a lapse in the polling.
 */
#pragma once

#include "base/util.h"

#define LAPSE_S 2

struct vigil {
    double polled_s, woke_s;
};

/* Call at the start of every poll. */
static inline void vigil_keep(struct vigil *vigil, double now_s)
{
    if (now_s - vigil->polled_s > LAPSE_S)
        vigil->woke_s = now_s;
    vigil->polled_s = now_s;
}

static inline double vigil_waited_s(const struct vigil *vigil, double since_s)
{
    return vigil->polled_s - greater(since_s, vigil->woke_s);
}
