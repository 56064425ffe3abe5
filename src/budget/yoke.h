/* The leases of all a job's GPUs, which move together. */
#pragma once

#include "gpu/census.h"
#include "job/lessee.h"

/* A zeroed yoke has no GPUs, and does nothing. */
struct yoke {
    char run[RUN_NAME_SIZE]; /* the job's name in a site; set it before adding GPUs */
    int count;
    struct lessee lessees[CENSUS_MAX];
};

/* Takes over the link. */
void yoke_add(struct yoke *yoke, struct link daemon, const char *uuid, double now_s);

/* Asks for `reins` on every GPU. On failure all the leases have been given up. */
bool yoke_poll(struct yoke *yoke, struct reins reins, double now_s, struct error *error);

bool yoke_is_waiting(const struct yoke *yoke);

/* Whether a GPU has a limit of ours that can no longer be changed. */
bool yoke_is_stuck(const struct yoke *yoke);

/* The clocks that all allow, and the limits of those that take one. Zeros unless all are leased. */
struct leeway yoke_leeway(const struct yoke *yoke);

/* The sum of a site's limits on the GPUs, if it has lowered any; otherwise INFINITY. */
double yoke_grant_w(const struct yoke *yoke);

void yoke_release(struct yoke *yoke);
