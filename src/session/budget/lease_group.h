/* The leases of all a job's GPUs, which move together. */
#pragma once

#include "daemon/client/lease_client.h"
#include "gpu/visible_gpus.h"

/* A zeroed lease group has no GPUs, and does nothing. */
struct lease_group {
    char run[RUN_NAME_SIZE]; /* the job's name in a site; set it before adding GPUs */
    int count;
    struct lease_client lease_clients[VISIBLE_GPUS_MAX];
};

/* Takes over the link. */
void lease_group_add(struct lease_group *lease_group, struct link daemon, const char *uuid,
                     double now_s);

/* Asks for `gpu_settings` on every GPU. On failure all the leases have been given up. */
bool lease_group_poll(struct lease_group *lease_group, struct gpu_settings gpu_settings,
                      double now_s, struct error *error);

bool lease_group_is_waiting(const struct lease_group *lease_group);

/* Whether a GPU has a limit of ours that can no longer be changed. */
bool lease_group_is_stuck(const struct lease_group *lease_group);

/* The clocks that all allow, and the limits of those that take one. Zeros unless all are leased. */
struct setting_range lease_group_setting_range(const struct lease_group *lease_group);

/* The sum of a site's limits on the GPUs, if it has lowered any; otherwise INFINITY. */
double lease_group_grant_w(const struct lease_group *lease_group);

void lease_group_release(struct lease_group *lease_group);
