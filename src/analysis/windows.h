/* What a breaker or a utility sees of the total power: its levels and its changes. */
#pragma once

#include "analysis/total.h"

/* The rolling mean, over complete windows. Both figures are NAN if there is none. */
struct rolling {
    double window_s;
    double peak_w;
    double over_budget; /* the share of windows; NAN without a budget too */
};

struct rolling total_roll(const struct total *total, double window_s, double budget_w);

/* The greatest changes from one moment to another `over_s` later; NAN if there is none. */
struct ramp {
    double over_s;
    double rise_w, rise_at_s;
    double fall_w, fall_at_s;
};

struct ramp total_ramp(const struct total *total, double over_s);

/* The power that is not exceeded for each of these shares of the time, within 0.01% of the peak. */
void total_percentiles(const struct total *total, double peak_w, const double *shares, int count,
                       double *power_w);
