#include "session/budget/lease_group.h"

#include <limits.h>
#include <math.h>

void lease_group_add(struct lease_group *lease_group, struct link daemon, const char *uuid,
                     double now_s)
{
    struct lease_client *lease_client = &lease_group->lease_clients[lease_group->count++];

    *lease_client = (struct lease_client){.daemon = daemon};
    lease_client_claim(lease_client, lease_group->run, &(struct job_claims){0});
    lease_client_request_lease(lease_client, uuid, now_s);
}

static bool check_lease(const struct lease_client *lease_client, struct error *error)
{
    return !lease_client->leased || lease_client->setting_range.top_mhz ||
           fail(error, "wattshedd does not say what the GPUs allow (update it)");
}

bool lease_group_poll(struct lease_group *lease_group, struct gpu_settings gpu_settings,
                      double now_s, struct error *error)
{
    for (struct lease_client *lease_client = lease_group->lease_clients;
         lease_client < lease_group->lease_clients + lease_group->count; lease_client++) {
        lease_client->wanted_mhz = gpu_settings.core_mhz;
        lease_client->wanted_w = gpu_settings.limit_w;
        if (!lease_client_poll(lease_client, now_s, error) || !check_lease(lease_client, error)) {
            lease_group_release(lease_group);
            return false;
        }
    }
    return true;
}

bool lease_group_is_waiting(const struct lease_group *lease_group)
{
    for (int i = 0; i < lease_group->count; i++)
        if (lease_group->lease_clients[i].waiting)
            return true;
    return false;
}

bool lease_group_is_stuck(const struct lease_group *lease_group)
{
    for (int i = 0; i < lease_group->count; i++)
        if (lease_group->lease_clients[i].has_limited &&
            *lease_group->lease_clients[i].limit_trouble.text)
            return true;
    return false;
}

/* A GPU that was found with a lower limit than the others keeps it: the daemon sees to that. */
struct setting_range lease_group_setting_range(const struct lease_group *lease_group)
{
    struct setting_range all = {.top_mhz = lease_group->count ? INT_MAX : 0};

    for (int i = 0; i < lease_group->count; i++) {
        struct setting_range one = lease_group->lease_clients[i].setting_range;
        if (!lease_group->lease_clients[i].leased)
            return (struct setting_range){0};
        all.least_limit_w = max_int(all.least_limit_w, one.least_limit_w);
        all.found_limit_w = max_int(all.found_limit_w, one.found_limit_w);
        all.low_mhz = max_int(all.low_mhz, one.low_mhz);
        all.top_mhz = min_int(all.top_mhz, one.top_mhz);
    }
    return all;
}

double lease_group_grant_w(const struct lease_group *lease_group)
{
    double sum_w = 0;
    bool lowered = false;

    for (int i = 0; i < lease_group->count; i++) {
        struct power_cap power_cap = lease_group->lease_clients[i].power_cap;
        if (!power_cap.limit_w)
            return INFINITY;
        sum_w += power_cap.limit_w;
        lowered |= power_cap.limit_w < power_cap.top_w;
    }
    return lowered ? sum_w : INFINITY;
}

void lease_group_release(struct lease_group *lease_group)
{
    for (int i = 0; i < lease_group->count; i++)
        lease_client_release(&lease_group->lease_clients[i]);
    lease_group->count = 0;
}
