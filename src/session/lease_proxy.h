/*
 * Stands in for the daemon before a job's ranks, while their session holds the leases. A rank asks
 * for clocks as it always does, and gets each or the budget's, whichever is lower. It is told of
 * the budget's power limit as it would be of a site's, so the job is planned beneath that. Since
 * the leases are the session's, no rank can lift the budget, whether by asking or by dying.
 *
 * Both functions lock the group, and are told the time.
 */
#pragma once

#include "session/lease_group.h"

/* Takes a rank's requests. Returns false once its link has ended and can be closed. */
bool lease_proxy_hear(struct lease_group *group, struct link *link, double now_s);

/* Passes requests on, and answers those that are done. Returns whether any is still under way. */
bool lease_proxy_poll(struct lease_group *group, double now_s);
