/* Adding a node's GPUs, and the jobs on them, to its report to the site. */
#pragma once

#include "daemon/gpu_state.h"

/*
 * Fails while the GPU's ceiling is still to be found. `reported_s` is when the report before this
 * one was sent.
 */
bool node_report_add(struct node_report *report, const char *node, const struct gpu_view *view,
                     double reported_s);
