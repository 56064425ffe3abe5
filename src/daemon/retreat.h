/* Bringing a site's GPUs to their stored fallbacks, when no daemon is there to keep them. */
#pragma once

#include "daemon/landlord.h"

/*
 * Takes the right to cap the node's GPUs, for as long as the descriptor is open. Returns -1 with
 * `*busy` set if it stays another's.
 */
int lock_caps(const struct landlord *landlord, double patience_s, bool *busy, struct error *error);

/* Leaves them to a daemon that is running. If one hangs, a thread goes on using `landlord`. */
bool retreat(const struct landlord *landlord, struct error *error);
