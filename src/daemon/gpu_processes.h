/* Whose processes are running on a GPU. */
#pragma once

#include "daemon/process.h"
#include "gpu/device.h"

struct tenants {
    double seen_s; /* when the look began */
    int count;
    struct owner first;
    struct pod pod; /* of the first */
    bool several_owners, several_users;
    struct error doubt; /* why there may be others; empty if there are none */
};

void tenants_find(const struct device *device, double now_s, struct tenants *tenants);

/* Fails if the GPU is not a user's alone. Only one who is `trusted` has the benefit of a doubt. */
bool tenants_allow(const struct tenants *tenants, uid_t user, bool trusted, struct error *error);
