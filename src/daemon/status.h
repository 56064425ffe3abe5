/* What the daemon tells `wattshed status` and its site about the GPUs and their jobs. */
#pragma once

#include "daemon/gpu_state.h"
#include "daemon/listener.h"

json_t *json_of_status(const struct listener *listener, double now_s);

/*
 * Fails while the GPU's ceiling is still to be found. `reported_s` is when the report before this
 * one was sent.
 */
bool node_report_add(struct node_report *report, const char *node, const struct gpu_view *view,
                     double reported_s);
