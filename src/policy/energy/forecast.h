/* What `run` would save on a pipeline that has been watched only at the clocks that it found. */
#pragma once

#include "policy/energy/learning.h"

#define FORECAST_SLOWDOWN 0.005

/* Takes `learning` with only its baseline filled. `saving` is a share of the steps' energy. */
bool forecast_saving(const struct learning *learning, double *saving, struct error *error);
