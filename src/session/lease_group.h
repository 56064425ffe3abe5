/*
 * The leases of all a job's GPUs, when the session holds them. They all get the settings of the
 * budget or the sweep, and each may have a lower limit from a ramp. In a dry run there is no
 * daemon, and each request is written down instead.
 *
 * The group is also a proxy of the daemon for the job's ranks. A rank asks for clocks as it always
 * does, and gets each or the budget's, whichever is lower. It is told of the budget's power limit
 * as it would be of a site's, so the job is planned beneath that. Since the leases are the
 * session's, no rank can lift the budget, whether by asking or by dying. Nor does a lease that
 * fails end any other.
 */
#pragma once

#include <pthread.h>
#include <stdio.h>

#include "daemon/client/lease_client.h"
#include "gpu/visible_gpus.h"
#include "policy/budget/live_job.h"

#define LEFT_ALONE "clocks and power limits are left alone"

/* What a rank has asked of its GPU. A zeroed one asks for nothing. */
struct rank_request {
    struct link *link; /* NULL without a rank */
    int core_mhz, memory_mhz;
    bool unanswered, for_memory;
    double asked_s;
};

/* Zero it, and set the first group of fields. */
struct lease_group {
    pthread_mutex_t mutex;
    const char *name; /* the job's in a site */
    FILE *dry_run;    /* where requests are written, or NULL */
    double epoch_s;   /* to add to their times */

    struct gpu_settings settings;
    struct gpu_settings fallback; /* which takes their place unless they are set again and again */
    struct ramp_limits ramp;
    double set_s;
    bool patient;         /* it waits for a daemon for ever, since to give up would lift a budget */
    struct error failure; /* for which a lease was last given up; or empty */
    double now_s;

    int count;
    struct lease_client clients[VISIBLE_GPUS_MAX];
    struct rank_request ranks[VISIBLE_GPUS_MAX];
    int found_limits_w[VISIBLE_GPUS_MAX]; /* which a client forgets if its GPU takes no limit */
    _Atomic long requests;                /* that a dry run has written */
};

/* Adds a GPU to a dry run, as if it had been leased. */
void lease_group_add_dry(struct lease_group *group, const char *uuid, struct setting_range range);

/* The proxy may have a thread of its own, so the functions from here on lock the group. */

/* Takes over the link to the daemon, and asks for a lease. */
void lease_group_add(struct lease_group *group, struct link daemon, const char *uuid, double now_s);

/* Takes the daemon's replies, and sends the settings. It warns of any that cannot be made. */
struct lease_state lease_group_set(struct lease_group *group, struct gpu_settings settings,
                                   struct gpu_settings fallback, double now_s,
                                   struct warnings *warnings);

/* These limits are sent with the next settings, wherever they are the lower. */
void lease_group_set_ramp(struct lease_group *group, const struct ramp_limits *limits);

/* Takes a rank's requests. Returns false once its link has ended and can be closed. */
bool lease_group_receive(struct lease_group *group, struct link *link, double now_s);

/* Passes requests on, and answers those that are done. Returns whether any is still under way. */
bool lease_group_poll(struct lease_group *group, double now_s);

/* Ends the leases, at which the daemon restores the GPUs. */
void lease_group_release(struct lease_group *group);
