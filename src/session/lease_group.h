/*
 * The leases of all a job's GPUs, when the session holds them. They all get the settings of the
 * budget or the sweep, and each may get a lower clock from its rank (see lease_proxy.h). In a dry
 * run there is no daemon, and each request is written down instead.
 *
 * The proxy has a thread of its own, so lock the group around any use of it once the job runs.
 */
#pragma once

#include <pthread.h>
#include <stdio.h>

#include "daemon/client/lease_client.h"
#include "gpu/visible_gpus.h"
#include "policy/budget/live_job.h"

/* What a rank has asked of its GPU. A zeroed one asks for nothing. */
struct rank_request {
    struct link *link; /* NULL without a rank */
    int core_mhz, memory_mhz;
    bool unanswered, for_memory;
    double heard_s;
};

struct lease_group {
    pthread_mutex_t mutex; /* recursive */
    char name[RUN_NAME_SIZE];
    struct gpu_settings settings;
    struct error failure; /* for which all the leases were given up; or empty */
    double now_s;

    int count;
    struct lease_client clients[VISIBLE_GPUS_MAX];
    struct rank_request ranks[VISIBLE_GPUS_MAX];

    FILE *dry_run; /* where requests are written, or NULL */
    double epoch_s;
    _Atomic long requests;
};

/* `group` must be zeroed. `name` is the job's in a site. */
void lease_group_open(struct lease_group *group, const char *name, FILE *dry_run, double epoch_s);

/* Takes over the link to the daemon, and asks for a lease. */
void lease_group_add(struct lease_group *group, struct link daemon, const char *uuid, double now_s);

/* Adds a GPU to a dry run, as if it had been leased. */
void lease_group_add_dry(struct lease_group *group, const char *uuid, struct setting_range range);

/* Takes the daemon's replies, and sends what is wanted. */
void lease_group_poll(struct lease_group *group, double now_s);

bool lease_group_is_waiting(const struct lease_group *group);
struct lease_state lease_group_state(const struct lease_group *group);

/* Ends the leases, at which the daemon restores the GPUs. */
void lease_group_release(struct lease_group *group);

/* The lower of two clocks or limits, of which 0 means none. */
static inline int lower_setting(int a, int b)
{
    return a && b ? min_int(a, b) : max_int(a, b);
}
