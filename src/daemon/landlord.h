/* What all of a daemon's threads share. None of it changes once they have started. */
#pragma once

#include "daemon/config.h"
#include "daemon/journal.h"

struct landlord {
    struct nvml nvml;
    struct journal journal;
    struct config config;
    uid_t allowed_user; /* besides the group, root and the daemon's own */
    bool is_private;    /* it serves one job, and reads no GPU but that job's */
    bool simulated;
    void (*log)(const char *text); /* may be NULL */
};

void landlord_log(const struct landlord *landlord, const char *format, ...) PRINTF_LIKE(2, 3);

/* Whether a user is root or the daemon's own, and so could change the GPUs anyway. */
bool is_operator(uid_t user);

/* Whether a user is free of the limits on clients. */
static inline bool landlord_trusts(const struct landlord *landlord, uid_t user)
{
    return landlord->is_private || is_operator(user);
}

static inline bool landlord_is_in_site(const struct landlord *landlord)
{
    return *landlord->config.site.servers && !landlord->is_private;
}

/* Whether the node's power limits are its site's. Then a private daemon leaves them alone. */
static inline bool landlord_is_capped(const struct landlord *landlord)
{
    return landlord->config.site.safe_w > 0;
}

static inline bool landlord_keeps_caps(const struct landlord *landlord)
{
    return landlord_is_capped(landlord) && !landlord->is_private;
}

/* The label on each figure that comes from the GPUs. */
static inline const char *landlord_basis(const struct landlord *landlord)
{
    return landlord->simulated ? "simulated" : "measured";
}
