/*
 * A client's end of its lease. One request is under way at a time, and asks for the newest wanted
 * setting. It keeps the lease alive, and takes a new one if the daemon restarts.
 *
 * Under a power cap it also sends the job's claims , and keeps the power cap that answers them. A
 * request need not wait for that answer, which comes before its own.
 */
#pragma once

#include "base/clock.h"
#include "base/link.h"
#include "base/stats.h"
#include "daemon/client/requests.h"
#include "gpu/device.h"

/* Start with `{.daemon = ...}`. Without a connection it does nothing. */
struct lease_client {
    struct link daemon;
    bool needs_no_clock; /* so it keeps the lease if somebody has locked the core clock */
    char uuid[GPU_TEXT_SIZE];
    bool leased;
    struct lease_terms terms;
    int wanted_mhz, asked_mhz; /* 0 is unlocked */
    int wanted_memory_mhz, asked_memory_mhz;
    int wanted_w, asked_w;              /* of the power limit; 0 is as found */
    struct setting_range setting_range; /* whose limits become 0 once one is refused */
    struct error limit_trouble;
    bool has_limited;           /* so a limit that is refused may be stuck low */
    bool deferred;              /* the core clock that was asked for is not set yet */
    struct error clock_trouble; /* empty unless the core clock is locked by hand */
    bool memory_refused;        /* after which that clock is only ever unlocked */
    struct error memory_trouble;
    bool waiting;
    enum message_type request; /* that it is waiting on */
    double asked_s, spoke_s;
    struct wait_timer wait_timer;
    struct tally switch_s;  /* from request to reply */
    double memory_switch_s; /* the same for the memory clock, smoothed; 0 until it has changed */

    char run[RUN_NAME_SIZE]; /* nothing is claimed without one */
    struct job_claims claims;
    bool claiming;
    double claims_due_s;
    struct power_cap power_cap; /* zeros without a lease */

    bool away;            /* between two leases, when nothing is known of the GPU's settings */
    struct error absence; /* why */
    double left_s, dialled_s;
};

void lease_client_request_lease(struct lease_client *client, const char *uuid, double now_s);

/*
 * Takes the clocks that the lease does not allow out of a GPU's list, and returns whether there
 * were any. The top one stays, and stands for the GPU as it was found.
 */
bool lease_client_trim_clocks(const struct lease_client *client, struct gpu_facts *gpu);

/* Sets what is claimed from now on. */
void lease_client_claim(struct lease_client *client, const char *run,
                        const struct job_claims *claims);

/* Takes replies and sends what is wanted. On failure the lease has been given up. */
bool lease_client_poll(struct lease_client *client, double now_s, struct error *error);

/* Ends the lease, at which the daemon restores the GPU. */
void lease_client_release(struct lease_client *client);
