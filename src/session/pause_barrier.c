#include "session/pause_barrier.h"

#include <math.h>

enum { DOUBLINGS_MAX = 6, GATHER_STEPS = 2 };

#define GATHER_S 10 /* on top of those steps, from the first host that waits to the last */

bool pause_barrier_is_due(const struct rank_table *rank_table)
{
    bool asked = false;

    for (const struct member *member = rank_table->members;
         member < rank_table->members + rank_table->size; member++) {
        if (!member->link || !member->cap_status.leased)
            return false;
        asked |= member->cap_status.power_cap.pause;
    }
    return asked;
}

void pause_barrier_call(struct pause_barrier *pause_barrier, const struct rank_table *rank_table,
                        double step_s, double round_trip_s, double now_s)
{
    long furthest = 0;
    int waiting = 0;

    for (int i = 0; i < rank_table->size; i++) {
        const struct cap_status *cap_status = &rank_table->members[i].cap_status;

        furthest = cap_status->next_step > furthest ? cap_status->next_step : furthest;
        waiting += cap_status->waiting && cap_status->next_step == pause_barrier->step;
    }
    pause_barrier->taken = waiting == rank_table->size;
    if (pause_barrier->taken)
        pause_barrier->misses = 0;
    if (pause_barrier->taken || waiting == 0)
        pause_barrier->gather_s = 0;
    else if (pause_barrier->gather_s == 0)
        pause_barrier->gather_s = now_s;

    bool overdue = pause_barrier->gather_s > 0 &&
                   now_s - pause_barrier->gather_s > GATHER_S + GATHER_STEPS * fmax(step_s, 0);
    if (pause_barrier->step && furthest <= pause_barrier->step && !overdue)
        return;

    long lead = 1 + (step_s > 0 ? (long)lesser(round_trip_s / step_s, LEAD_STEPS_MAX) : 0);
    int misses = pause_barrier->step ? min_int(pause_barrier->misses + 1, DOUBLINGS_MAX) : 0;
    *pause_barrier = (struct pause_barrier){.step = furthest + (lead << misses), .misses = misses};
}
