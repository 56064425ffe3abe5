#include "policy/pause_barrier.h"

#include <math.h>

#include "base/util.h"

enum { DOUBLINGS_MAX = 6, GATHER_STEPS = 2, TRIP_STEPS_MAX = 128, WARM_UP_STEPS = 2 };

#define GATHER_S 10 /* on top of those steps, from the first host that waits to the last */

/*
 * The nearest step that an order can reach is tried first. A host may begin it meanwhile, but then
 * has most of a step to go, so the second try is no further ahead.
 */
static long find_lead(struct job_hosts hosts, int misses)
{
    long trip = hosts.step_s > 0 ? (long)lesser(hosts.trip_s / hosts.step_s, TRIP_STEPS_MAX) : 0;

    return misses < 2 ? trip : (trip + 1) << (misses - 1);
}

void pause_barrier_advance(struct pause_barrier *barrier, struct job_hosts hosts, double now_s)
{
    barrier->taken = hosts.waiting == hosts.count;
    if (barrier->taken)
        barrier->misses = 0;
    if (barrier->taken || hosts.waiting == 0)
        barrier->gather_s = 0;
    else if (barrier->gather_s == 0)
        barrier->gather_s = now_s;

    bool overdue = barrier->gather_s > 0 &&
                   now_s - barrier->gather_s > GATHER_S + GATHER_STEPS * fmax(hosts.step_s, 0);
    if (barrier->step && hosts.furthest <= barrier->step && !overdue)
        return;

    int misses = barrier->step ? min_int(barrier->misses + 1, 1 + DOUBLINGS_MAX) : 0;
    long step = hosts.furthest + find_lead(hosts, misses);
    *barrier = (struct pause_barrier){.step = step > barrier->step ? step : barrier->step + 1,
                                      .misses = misses};
}

void stop_timer_observe(struct stop_timer *timer, struct job_pace pace, struct job_hosts hosts,
                        double now_s)
{
    timer->speed = greater(timer->speed, pace.speed);
    if (pace.pausing)
        timer->stepped_s = 0;
    if (pace.steps == timer->steps)
        return;
    if (timer->stepped_s > 0) {
        double gap_s = now_s - timer->stepped_s;
        double queued_s = max_int(hosts.queued, 1) * fmin(hosts.step_s, gap_s);
        double stop_s = timer->speed * (gap_s + queued_s) + hosts.trip_s;

        timer->stop_s = clamp(ceil(stop_s), timer->stop_s, STOP_MAX_S);
    }
    timer->steps = pace.steps;
    timer->stepped_s = pace.steps >= WARM_UP_STEPS ? now_s : 0;
    timer->speed = pace.speed;
}
