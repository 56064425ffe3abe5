/* Serves /metrics and /healthz over HTTP, in a thread that only reads what the GPU states have. */
#pragma once

#include "daemon/listener.h"

struct exporter;

/* An address that is taken does not stop the daemon: that is logged, and it keeps trying. */
struct exporter *exporter_start(const struct lobby *lobby, struct error *error);

/* Takes NULL too. */
void exporter_stop(struct exporter *exporter);
