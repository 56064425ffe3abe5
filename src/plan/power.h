/* The total power of all ranks through a step that repeats, as a rolling mean. */
#pragma once

#include "plan/timeline.h"

/* What a budget judges a plan by: its peak over `window_s`, or with 0 the step's mean. */
bool plan_power(const struct pipeline *pipeline, const int *core_mhz, double window_s,
                double *power_w, struct error *error);
