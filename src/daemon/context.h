/* What all of a daemon's threads share. None of it changes once they have started. */
#pragma once

#include "base/phrase.h"
#include "daemon/config.h"
#include "daemon/journal.h"

struct daemon_context {
    struct driver driver;
    struct journal journal;
    struct config config;
    uid_t allowed_user; /* besides the group, root and the daemon's own */
    bool is_private;    /* it serves one job, and reads no GPU but that job's */
    bool simulated;
    void (*log)(const char *text); /* may be NULL */
};

void daemon_log(const struct daemon_context *context, const char *format, ...) PRINTF_LIKE(2, 3);

/* Whether a user is root or the daemon's own, and so could change the GPUs anyway. */
bool is_operator(uid_t user);

/* Whether a user is free of the limits on clients. */
static inline bool daemon_trusts(const struct daemon_context *context, uid_t user)
{
    return context->is_private || is_operator(user);
}

static inline bool daemon_is_in_site(const struct daemon_context *context)
{
    return *context->config.site.servers && !context->is_private;
}

/* Whether the node's power limits are its site's. Then a private daemon leaves them alone. */
static inline bool daemon_is_capped(const struct daemon_context *context)
{
    return context->config.site.safe_w > 0;
}

static inline bool daemon_keeps_caps(const struct daemon_context *context)
{
    return daemon_is_capped(context) && !context->is_private;
}

/* The label on each figure that comes from the GPUs. */
static inline const char *daemon_basis(const struct daemon_context *context)
{
    return basis_name(context->simulated);
}
