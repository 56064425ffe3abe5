/*
 * The thread that joins a node to its site. It reports the state of the GPUs, and passes grants on
 * to their workers. It enforces nothing, so no limit depends on this thread.
 */
#pragma once

#include "daemon/listener.h"

struct uplink;

/* Trouble with the broker does not stop the daemon: that is logged, and it keeps trying. */
struct uplink *uplink_start(struct listener *listener, struct error *error);

/* Sends a last report, so call server_close() first. Takes NULL too. */
void uplink_stop(struct uplink *uplink);
