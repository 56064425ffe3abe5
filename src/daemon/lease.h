/* One client's hold on one GPU. This is the only code that changes a GPU. */
#pragma once

#include <jansson.h>

#include "daemon/journal.h"
#include "steer/reins.h"

/* What all leases share. */
struct landlord {
    struct nvml nvml;
    struct journal journal;
};

/* Start with `{.landlord = ...}`. */
struct lease {
    const struct landlord *landlord;
    bool held;
    struct device device;
    struct claim claim;
    struct leeway leeway;
    bool changed, memory_changed; /* that clock may be locked now */
    int low_memory_mhz, top_memory_mhz;

    unsigned found_limit_mw; /* which no request can exceed */
    unsigned set_limit_mw;   /* that we have put in its place, or 0 */
    bool limit_unsure;       /* a call has failed that may have changed it */
};

/* Carries out a request, and returns the reply. */
json_t *lease_answer(struct lease *lease, const json_t *request);

/* Restores the GPU. If that fails the entry stays, to be restored as an orphan. */
bool lease_end(struct lease *lease, struct error *error);

/* Restores each GPU whose daemon died, and counts them. A failure does not stop the others. */
bool restore_orphans(const struct landlord *landlord, int *restored, struct error *error);
