/*
 * The thread that joins a node to its site. It reports what the GPU states have, and hands them the
 * grants that it takes. It enforces nothing, so no limit depends on its coming round.
 */
#pragma once

#include "daemon/listener.h"

struct uplink;

/* Trouble with the broker does not stop the daemon: that is logged, and it keeps trying. */
struct uplink *uplink_start(struct lobby *lobby, struct error *error);

/* Sends a last report, so close the GPU states first. Takes NULL too. */
void uplink_stop(struct uplink *uplink);
