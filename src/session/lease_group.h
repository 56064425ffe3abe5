/* The leases of all a job's GPUs, which are all given the same settings. */
#pragma once

#include "daemon/client/lease_client.h"
#include "gpu/visible_gpus.h"
#include "policy/budget/live_job.h"

/* A zeroed lease group has no GPUs, and does nothing. */
struct lease_group {
    char run[RUN_NAME_SIZE]; /* the job's name in a site; set it before adding GPUs */
    int count;
    struct lease_client clients[VISIBLE_GPUS_MAX];
};

/* Takes over the link. */
void lease_group_add(struct lease_group *group, struct link daemon, const char *uuid, double now_s);

/* Asks for `gpu_settings` on every GPU. On failure all the leases have been given up. */
bool lease_group_poll(struct lease_group *group, struct gpu_settings gpu_settings, double now_s,
                      struct error *error);

bool lease_group_is_waiting(const struct lease_group *group);
struct lease_state lease_group_state(const struct lease_group *group);
void lease_group_release(struct lease_group *group);
