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
    *all = merged;
}
