/*
 * The power limit of a GPU in a site. On a node with a safe share nothing else sets one, and this
 * reads the held grant again before each change. So no lease, reset or stop can lift a limit above
 * what that allows, and a grant expires whatever has become of the link to the site.
 *
 * The ceiling that it publishes rises before anything is done, and falls only once the limit has
 * been set and the fallback is on the disk.
 */
#pragma once

#include "daemon/fallback.h"
#include "daemon/gpu_state.h"

/* Start with the first two fields. It belongs to the worker's thread. */
struct cap {
    struct gpu_state *gpu;
    const struct device *device;

    int least_w, top_w; /* 0 until the GPU has been read */
    int most_w;         /* that the driver would accept */
    struct held_grant held_grant;
    int allowed_w; /* by that grant, when it was taken */
    bool live;     /* it had not expired then */
    int wanted_w;  /* by the lease, or 0 */

    unsigned limit_mw;  /* as last read or set */
    unsigned aimed_mw;  /* as last tried for; a failure is tried again only by cap_check() */
    unsigned unsure_mw; /* the highest that a failed call may have set, or 0 */

    struct fallback stored; /* the highest that a restart could find */
    bool must_store;        /* the file may hold something else */
    double stored_s;

    struct error unread, unset, unkept, unstored; /* each is empty, or says why */
};

/* Reads the persistence mode, the limit and the stored fallback, and corrects them. */
void cap_check(struct cap *cap);

/* Acts on a grant that has changed or expired. Otherwise it costs no call to the driver. */
void cap_follow(struct cap *cap);

/* When that is next due, unless the worker is woken sooner. */
double cap_due_s(const struct cap *cap);

/* Keeps the limit at or below a lease's, until that is 0. */
bool cap_want(struct cap *cap, int limit_w, struct error *error);

/* For a daemon that is stopping: leaves the GPU at its fallback, and stores that. */
void cap_close(struct cap *cap);

struct power_cap cap_power_cap(struct cap *cap);

/* A node that only reports calls this alone. `found_mw` is a limit that a lease may restore. */
void cap_observe(struct cap *cap, unsigned found_mw);
