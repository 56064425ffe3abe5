/* Bringing a site's GPUs to their stored fallbacks, when no daemon is there to keep them. */
#pragma once

#include "daemon/context.h"

/*
 * Takes the right to cap the node's GPUs, for as long as the descriptor is open. Returns -1 with
 * `*busy` set if it stays another's.
 */
int lock_caps(const struct daemon_context *daemon_context, double patience_s, bool *busy,
              struct error *error);

/* Leaves them to a daemon that is running. If one hangs, a thread goes on using `daemon_context`.
 */
bool retreat(const struct daemon_context *daemon_context, struct error *error);
