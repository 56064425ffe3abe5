/* A leader's dealings with a site, all through its ranks: power caps come in, and claims go out. */
#pragma once

#include "session/leader.h"

/* Takes a rank's standing. */
void site_link_hear(struct leader *leader, struct member *member, const json_t *message);

/* Calls or ends a pause, and briefs the ranks. Returns when it is next due, or INFINITY. */
double site_link_poll(struct leader *leader, double now_s);
