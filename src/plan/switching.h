/* Fits a plan that was made for instant clock changes to slow ones. */
#pragma once

#include "plan/relaxation.h"
#include "plan/timeline.h"

/*
 * Changes `core_mhz`, a rounding of `relaxation`, to end within about `limit_s` on the timeline.
 * `jitter` is the relative deviation of a change's time.
 */
bool fit_to_switching(const struct pipeline *pipeline, const struct relaxation *relaxation,
                      double limit_s, double jitter, int *core_mhz, struct error *error);
