#include "site/permit.h"

/*
 * A store that is made anew under a wrong clock may count from a lower revision. By the time that a
 * node forgets, all that its earlier leaders granted has long expired.
 */
enum { FORGETTING_LIFETIMES = 10 };

static bool is_newer(const struct permits *permits, struct grant_id id, double now_s)
{
    if (now_s - permits->taken_s > FORGETTING_LIFETIMES * permits->lifetime_s)
        return true;
    return id.revision == permits->taken.revision ? id.serial > permits->taken.serial
                                                  : id.revision > permits->taken.revision;
}

bool permits_take(struct permits *permits, const struct grant *grant, double now_s)
{
    double expires_s = grant->sent_s + grant->lifetime_s;

    if (grant->incarnation != permits->incarnation || grant->gpu_count != permits->count ||
        grant->sent_s > now_s || expires_s <= now_s || !is_newer(permits, grant->id, now_s))
        return false;
    for (int gpu = 0; gpu < permits->count; gpu++)
        permits->items[gpu] = (struct permit){grant->limit_w[gpu], permits->items[gpu].safe_w,
                                              expires_s, grant->pause[gpu]};
    permits->taken = grant->id;
    permits->taken_s = now_s;
    permits->lifetime_s = grant->lifetime_s;
    return true;
}
