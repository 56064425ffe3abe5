#include "session/lease_group.h"

#include <limits.h>
#include <math.h>

void lease_group_add(struct lease_group *group, struct link daemon, const char *uuid, double now_s)
{
    struct lease_client *client = &group->clients[group->count++];

    *client = (struct lease_client){.daemon = daemon};
    lease_client_claim(client, group->run, &(struct job_claims){0});
    lease_client_request_lease(client, uuid, now_s);
}

static bool check_lease(const struct lease_client *client, struct error *error)
{
    return !client->leased || client->setting_range.top_mhz ||
           fail(error, "wattshedd does not say what the GPUs allow (update it)");
}

bool lease_group_poll(struct lease_group *group, struct gpu_settings gpu_settings, double now_s,
                      struct error *error)
{
    for (struct lease_client *client = group->clients; client < group->clients + group->count;
         client++) {
        client->wanted_mhz = gpu_settings.core_mhz;
        client->wanted_w = gpu_settings.limit_w;
        if (!lease_client_poll(client, now_s, error) || !check_lease(client, error)) {
            lease_group_release(group);
            return false;
        }
    }
    return true;
}

bool lease_group_is_waiting(const struct lease_group *group)
{
    for (int i = 0; i < group->count; i++)
        if (group->clients[i].waiting)
            return true;
    return false;
}

/*
 * The clocks that all allow, and the limits of those that take one. A GPU that was found with a
 * lower limit than the others keeps it: the daemon sees to that.
 */
static struct setting_range find_range(const struct lease_group *group)
{
    struct setting_range all = {.top_mhz = group->count ? INT_MAX : 0};

    for (int i = 0; i < group->count; i++) {
        struct setting_range one = group->clients[i].setting_range;
        if (!group->clients[i].leased)
            return (struct setting_range){0};
        all.least_limit_w = max_int(all.least_limit_w, one.least_limit_w);
        all.found_limit_w = max_int(all.found_limit_w, one.found_limit_w);
        all.low_mhz = max_int(all.low_mhz, one.low_mhz);
        all.top_mhz = min_int(all.top_mhz, one.top_mhz);
    }
    return all;
}

static double find_grant_w(const struct lease_group *group)
{
    double sum_w = 0;
    bool lowered = false;

    for (int i = 0; i < group->count; i++) {
        struct power_cap power_cap = group->clients[i].power_cap;
        if (!power_cap.limit_w)
            return INFINITY;
        sum_w += power_cap.limit_w;
        lowered |= power_cap.limit_w < power_cap.top_w;
    }
    return lowered ? sum_w : INFINITY;
}

struct lease_state lease_group_state(const struct lease_group *group)
{
    struct lease_state state = {group->count, find_range(group), .grant_w = find_grant_w(group)};

    for (int i = 0; i < group->count; i++) {
        state.stuck |= group->clients[i].has_limited && *group->clients[i].limit_trouble.text;
        state.away |= group->clients[i].away;
    }
    return state;
}

void lease_group_release(struct lease_group *group)
{
    for (int i = 0; i < group->count; i++)
        lease_client_release(&group->clients[i]);
    group->count = 0;
}
