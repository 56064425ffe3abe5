#include "site/grant.h"

#include <string.h>

bool is_site_name(const char *name)
{
    return is_node_name(name) && !strchr(name, '.');
}

bool is_node_name(const char *name)
{
    size_t length = strspn(name, NAME_LETTERS ".");

    return length > 0 && length < NODE_NAME_SIZE && !name[length] && *name != '.' &&
           name[length - 1] != '.' && !strstr(name, "..");
}

void job_claims_merge(struct job_claims *all, const struct job_claims *more)
{
    struct job_claims merged = more->point_count ? *more : *all;

    merged.pausable = all->pausable || more->pausable;
    merged.paused = all->paused || more->paused;
    merged.stop_s = greater(all->stop_s, more->stop_s);
    *all = merged;
}

/*
 * A store that is recreated under a wrong clock may count from a lower revision. A node accepts
 * that only after all of its earlier grants have long expired.
 */
enum { REVISION_LIFETIMES = 10 };

static bool is_newer(const struct held_grants *held, struct grant_id id, double now_s)
{
    if (now_s - held->taken_s > REVISION_LIFETIMES * held->lifetime_s)
        return true;
    return id.revision == held->taken.revision ? id.serial > held->taken.serial
                                               : id.revision > held->taken.revision;
}

bool held_grants_accept(struct held_grants *held, const struct grant *grant, double now_s)
{
    double expires_s = grant->sent_s + grant->lifetime_s;

    if (grant->incarnation != held->incarnation || grant->gpu_count != held->count ||
        grant->sent_s > now_s || expires_s <= now_s || !is_newer(held, grant->id, now_s))
        return false;
    for (int gpu = 0; gpu < held->count; gpu++)
        held->items[gpu] = (struct held_grant){grant->limit_w[gpu], held->items[gpu].safe_w,
                                               expires_s, grant->pause[gpu]};
    held->taken = grant->id;
    held->taken_s = now_s;
    held->lifetime_s = grant->lifetime_s;
    return true;
}
