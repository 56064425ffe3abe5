/*
 * A fallback is the power limit of a GPU in a site after any stop. Its file outlasts a reboot. A
 * lower one is stored before the cut is reported, and a higher one at most every 10 s.
 */
#pragma once

#include "daemon/context.h"

struct fallback {
    int limit_w;
    unsigned found_mw; /* the operator's limit, before we first changed it in this boot; or 0 */
};

/* Never returns FOUND_STALE. Damage has its reason in the error. A later version is NOT_READ. */
enum lookup fallback_load(const struct daemon_context *context, const char *uuid,
                          struct fallback *fallback, struct error *error);

/* Never replaces a later version. After a failure the file may hold the old one or the new. */
bool fallback_store(const struct daemon_context *context, const char *uuid,
                    struct fallback fallback, struct error *error);

/*
 * Takes the lock that allows capping the node's GPUs, for as long as the descriptor is open.
 * Returns -1 with `*busy` set if another process keeps it.
 */
int lock_caps(const struct daemon_context *context, double timeout_s, bool *busy,
              struct error *error);

/*
 * Brings the GPUs to their stored fallbacks, unless a running daemon holds that lock. If a GPU
 * hangs, a thread goes on using `context`.
 */
bool apply_fallbacks(const struct daemon_context *context, struct error *error);
