/* What a GPU in a site comes back with after any stop. Its file outlasts a reboot. */
#pragma once

#include "daemon/context.h"

struct fallback {
    int limit_w;
    unsigned found_mw; /* the operator's limit, before we first changed it in this boot; or 0 */
};

/* Nothing is FOUND_STALE. Damage has its reason in the error, and a later version is NOT_READ. */
enum lookup fallback_load(const struct daemon_context *daemon_context, const char *uuid,
                          struct fallback *fallback, struct error *error);

/* Never replaces a later version. After a failure the file may hold the old one or the new. */
bool fallback_store(const struct daemon_context *daemon_context, const char *uuid,
                    struct fallback fallback, struct error *error);
