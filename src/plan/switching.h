/* Turns a solved relaxation into real clocks, for changes that are slow. */
#pragma once

#include "plan/relaxation.h"
#include "plan/timeline.h"

/*
 * Fills `core_mhz` with a plan that ends within about `limit_s` on the timeline, as the relaxation
 * was solved to. `jitter` is the relative deviation of a change's time.
 */
bool fit_to_switching(const struct pipeline *pipeline, const struct relaxation *relaxation,
                      double limit_s, double jitter, int *core_mhz, struct error *error);
