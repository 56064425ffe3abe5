#include "budget/yoke.h"

#include <limits.h>
#include <math.h>

void yoke_add(struct yoke *yoke, struct link daemon, const char *uuid, double now_s)
{
    struct lessee *lessee = &yoke->lessees[yoke->count++];

    *lessee = (struct lessee){.daemon = daemon};
    lessee_claim(lessee, yoke->run, &(struct job_claims){0});
    lessee_request_lease(lessee, uuid, now_s);
}

static bool check_lease(const struct lessee *lessee, struct error *error)
{
    return !lessee->leased || lessee->leeway.top_mhz ||
           fail(error, "wattshedd does not say what the GPUs allow (update it)");
}

bool yoke_poll(struct yoke *yoke, struct reins reins, double now_s, struct error *error)
{
    for (struct lessee *lessee = yoke->lessees; lessee < yoke->lessees + yoke->count; lessee++) {
        lessee->wanted_mhz = reins.core_mhz;
        lessee->wanted_w = reins.limit_w;
        if (!lessee_poll(lessee, now_s, error) || !check_lease(lessee, error)) {
            yoke_release(yoke);
            return false;
        }
    }
    return true;
}

bool yoke_is_waiting(const struct yoke *yoke)
{
    for (int i = 0; i < yoke->count; i++)
        if (yoke->lessees[i].waiting)
            return true;
    return false;
}

bool yoke_is_stuck(const struct yoke *yoke)
{
    for (int i = 0; i < yoke->count; i++)
        if (yoke->lessees[i].has_limited && *yoke->lessees[i].limit_trouble.text)
            return true;
    return false;
}

/* A GPU that was found with a lower limit than the others keeps it: the daemon sees to that. */
struct leeway yoke_leeway(const struct yoke *yoke)
{
    struct leeway all = {.top_mhz = yoke->count ? INT_MAX : 0};

    for (int i = 0; i < yoke->count; i++) {
        struct leeway one = yoke->lessees[i].leeway;
        if (!yoke->lessees[i].leased)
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
        struct ration ration = yoke->lessees[i].ration;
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
        lessee_release(&yoke->lessees[i]);
    yoke->count = 0;
}
