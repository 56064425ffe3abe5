/* Infers the power of operations from whole steps, which is all that energy counters resolve. */
#pragma once

#include "plan/calibrate.h"

enum { POWER_KNOTS = 12 };

/* One piecewise-linear curve of working power against clock, scaled for each rank. */
struct power_fit {
    int knots;
    double top_mhz;
    double knot_at[POWER_KNOTS]; /* as shares of the top clock */
    double knot_w[POWER_KNOTS];
    double *scale; /* of each rank */
    double idle_w;
};

bool power_fit(const struct trials *trials, int low_mhz, int top_mhz, struct arena *arena,
               struct power_fit *fit, struct error *error);

double power_fit_at(const struct power_fit *fit, int rank, int core_mhz);
