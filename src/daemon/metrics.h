/* What Prometheus is told, in its text format, and the answer to a health check. */
#pragma once

#include <stdio.h>

#include "daemon/listener.h"

/* Fails only without memory. */
bool metrics_write(FILE *out, const struct lobby *lobby, double now_s);

/* Writes "ok", or a line for each GPU that is not. Returns whether all are. */
bool health_write(FILE *out, const struct lobby *lobby, double now_s);
