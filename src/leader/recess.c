#include "leader/recess.h"

#include <math.h>

enum { DOUBLINGS_MAX = 6, GATHER_STEPS = 2 };

#define GATHER_S 10 /* on top of those steps, from the first host that waits to the last */

bool recess_is_due(const struct team *team)
{
    bool asked = false;

    for (const struct member *member = team->members; member < team->members + team->size;
         member++) {
        if (!member->link || !member->standing.leased)
            return false;
        asked |= member->standing.ration.pause;
    }
    return asked;
}

void recess_call(struct recess *recess, const struct team *team, double step_s, double round_trip_s,
                 double now_s)
{
    long furthest = 0;
    int waiting = 0;

    for (int i = 0; i < team->size; i++) {
        const struct standing *standing = &team->members[i].standing;

        furthest = standing->next_step > furthest ? standing->next_step : furthest;
        waiting += standing->waiting && standing->next_step == recess->step;
    }
    recess->taken = waiting == team->size;
    if (recess->taken)
        recess->misses = 0;
    if (recess->taken || waiting == 0)
        recess->gather_s = 0;
    else if (recess->gather_s == 0)
        recess->gather_s = now_s;

    bool overdue = recess->gather_s > 0 &&
                   now_s - recess->gather_s > GATHER_S + GATHER_STEPS * fmax(step_s, 0);
    if (recess->step && furthest <= recess->step && !overdue)
        return;

    long lead = 1 + (step_s > 0 ? (long)lesser(round_trip_s / step_s, LEAD_STEPS_MAX) : 0);
    int misses = recess->step ? min_int(recess->misses + 1, DOUBLINGS_MAX) : 0;
    *recess = (struct recess){.step = furthest + (lead << misses), .misses = misses};
}
