#include "session/lease_group.h"

#include <limits.h>
#include <math.h>

#include "base/text.h"

void lease_group_open(struct lease_group *group, const char *name, FILE *dry_run, double epoch_s)
{
    group->mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    TEXT_COPY(group->name, name);
    group->dry_run = dry_run;
    group->epoch_s = epoch_s;
}

void lease_group_add(struct lease_group *group, struct link daemon, const char *uuid, double now_s)
{
    struct lease_client *client = &group->clients[group->count++];

    *client = (struct lease_client){.daemon = daemon};
    lease_client_claim(client, group->name, &(struct job_claims){0});
    lease_client_request_lease(client, uuid, now_s);
}

void lease_group_add_dry(struct lease_group *group, const char *uuid, struct setting_range range)
{
    struct lease_client *client = &group->clients[group->count++];

    *client = (struct lease_client){.leased = true, .setting_range = range};
    TEXT_COPY(client->uuid, uuid);
}

/* An empty value restores the setting. */
static void write_request(struct lease_group *group, const char *uuid, const char *setting,
                          int wanted, int *asked)
{
    if (wanted == *asked)
        return;
    fprintf(group->dry_run, "%.4f,%s,%s,%.0d\n", group->now_s + group->epoch_s, uuid, setting,
            wanted);
    fflush(group->dry_run);
    group->requests++;
    *asked = wanted;
}

static void write_requests(struct lease_group *group, struct lease_client *client)
{
    write_request(group, client->uuid, "limit_w", client->wanted_w, &client->asked_w);
    write_request(group, client->uuid, "core_mhz", client->wanted_mhz, &client->asked_mhz);
    write_request(group, client->uuid, "memory_mhz", client->wanted_memory_mhz,
                  &client->asked_memory_mhz);
}

/* A rank that has fallen silent loses its clocks, as it would lose a lease of its own. */
static void choose_settings(const struct lease_group *group, struct lease_client *client)
{
    struct rank_request rank = group->ranks[client - group->clients];
    double silence_s = client->terms.silence_s;

    if (silence_s > 0 && group->now_s - rank.heard_s > silence_s)
        rank = (struct rank_request){0};
    client->wanted_w = group->settings.limit_w;
    client->wanted_mhz = lower_setting(group->settings.core_mhz, rank.core_mhz);
    client->wanted_memory_mhz = rank.memory_mhz;
}

static bool check_lease(const struct lease_client *client, struct error *error)
{
    return !client->leased || client->setting_range.top_mhz ||
           fail(error, "wattshedd does not say what the GPUs allow (update it)");
}

void lease_group_poll(struct lease_group *group, double now_s)
{
    group->now_s = now_s;
    for (int gpu = 0; gpu < group->count; gpu++) {
        struct lease_client *client = &group->clients[gpu];
        struct error error;

        choose_settings(group, client);
        if (group->dry_run) {
            write_requests(group, client);
        } else if (!lease_client_poll(client, now_s, &error) || !check_lease(client, &error)) {
            group->failure = error;
            lease_group_release(group);
        }
    }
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
        state.saving |= group->ranks[i].core_mhz > 0;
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
