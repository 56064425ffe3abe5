/* A leader's dealings with a site, all through its ranks: rations come in, and claims go out. */
#pragma once

#include "leader/leader.h"

/* Takes a rank's standing. */
void liaison_hear(struct leader *leader, struct member *member, const json_t *message);

/* Calls or ends a pause, and briefs the ranks. Returns when it is next due, or INFINITY. */
double liaison_poll(struct leader *leader, double now_s);
