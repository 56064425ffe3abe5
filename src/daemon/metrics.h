/* Serves /metrics, in Prometheus's text format, and /healthz. Its thread never calls the driver. */
#pragma once

#include "daemon/listener.h"

struct exporter;

/* An address that is taken does not stop the daemon: that is logged, and it keeps trying. */
struct exporter *exporter_start(const struct listener *listener, struct error *error);

/* Takes NULL too. */
void exporter_stop(struct exporter *exporter);
