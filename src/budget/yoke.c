#include "budget/yoke.h"

#include <limits.h>

void yoke_add(struct yoke *yoke, struct link daemon, const char *uuid, double now_s)
{
    struct lever *lever = &yoke->levers[yoke->count++];

    *lever = (struct lever){.daemon = daemon};
    lever_request_lease(lever, uuid, now_s);
}

bool yoke_poll(struct yoke *yoke, struct reins reins, double now_s, struct error *error)
{
    for (struct lever *lever = yoke->levers; lever < yoke->levers + yoke->count; lever++) {
        lever->wanted_mhz = reins.core_mhz;
        lever->wanted_w = reins.limit_w;
        if (!lever_poll(lever, now_s, error)) {
            yoke_release(yoke);
            return false;
        }
    }
    return true;
}

bool yoke_is_waiting(const struct yoke *yoke)
{
    for (int i = 0; i < yoke->count; i++)
        if (yoke->levers[i].waiting)
            return true;
    return false;
}

/* A GPU that was found with a lower limit than the others keeps it: the daemon sees to that. */
struct leeway yoke_leeway(const struct yoke *yoke)
{
    struct leeway all = {.top_mhz = yoke->count ? INT_MAX : 0};
    bool limited = true;

    for (int i = 0; i < yoke->count; i++) {
        struct leeway one = yoke->levers[i].leeway;
        if (!yoke->levers[i].leased)
            return (struct leeway){0};
        limited &= one.found_limit_w > 0;
        all.least_limit_w = limited ? max_int(all.least_limit_w, one.least_limit_w) : 0;
        all.found_limit_w = limited ? max_int(all.found_limit_w, one.found_limit_w) : 0;
        all.low_mhz = max_int(all.low_mhz, one.low_mhz);
        all.top_mhz = min_int(all.top_mhz, one.top_mhz);
    }
    return all;
}

void yoke_release(struct yoke *yoke)
{
    for (int i = 0; i < yoke->count; i++)
        lever_release(&yoke->levers[i]);
    yoke->count = 0;
}
