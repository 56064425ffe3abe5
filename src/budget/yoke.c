#include "budget/yoke.h"

#include <limits.h>
#include <math.h>

void yoke_add(struct yoke *yoke, struct link daemon, const char *uuid, double now_s)
{
    struct lever *lever = &yoke->levers[yoke->count++];

    *lever = (struct lever){.daemon = daemon};
    lever_claim(lever, yoke->run, &(struct job_claims){0});
    lever_request_lease(lever, uuid, now_s);
}

static bool check_lease(const struct lever *lever, struct error *error)
{
    return !lever->leased || lever->leeway.top_mhz ||
           fail(error, "wattshedd does not say what the GPUs allow (update it)");
}

bool yoke_poll(struct yoke *yoke, struct reins reins, double now_s, struct error *error)
{
    for (struct lever *lever = yoke->levers; lever < yoke->levers + yoke->count; lever++) {
        lever->wanted_mhz = reins.core_mhz;
        lever->wanted_w = reins.limit_w;
        if (!lever_poll(lever, now_s, error) || !check_lease(lever, error)) {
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

bool yoke_is_stuck(const struct yoke *yoke)
{
    for (int i = 0; i < yoke->count; i++)
        if (yoke->levers[i].has_limited && *yoke->levers[i].limit_trouble.text)
            return true;
    return false;
}

/* A GPU that was found with a lower limit than the others keeps it: the daemon sees to that. */
struct leeway yoke_leeway(const struct yoke *yoke)
{
    struct leeway all = {.top_mhz = yoke->count ? INT_MAX : 0};

    for (int i = 0; i < yoke->count; i++) {
        struct leeway one = yoke->levers[i].leeway;
        if (!yoke->levers[i].leased)
            return (struct leeway){0};
        all.least_limit_w = max_int(all.least_limit_w, one.least_limit_w);
        all.found_limit_w = max_int(all.found_limit_w, one.found_limit_w);
        all.low_mhz = max_int(all.low_mhz, one.low_mhz);
        all.top_mhz = min_int(all.top_mhz, one.top_mhz);
    }
    return all;
}

double yoke_grant_w(const struct yoke *yoke)
{
    double sum_w = 0;
    bool lowered = false;

    for (int i = 0; i < yoke->count; i++) {
        struct ration ration = yoke->levers[i].ration;
        if (!ration.limit_w)
            return INFINITY;
        sum_w += ration.limit_w;
        lowered |= ration.limit_w < ration.top_w;
    }
    return lowered ? sum_w : INFINITY;
}

void yoke_release(struct yoke *yoke)
{
    for (int i = 0; i < yoke->count; i++)
        lever_release(&yoke->levers[i]);
    yoke->count = 0;
}
