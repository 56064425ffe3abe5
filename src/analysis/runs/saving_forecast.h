/* What `run` is predicted to save on a job whose clocks were left alone. */
#pragma once

#include <stdbool.h>

#define FORECAST_SLOWDOWN 0.005 /* which `run` allows by default */

/* Shares of a step's energy. The ends are NAN in a stored forecast that has none. */
struct saving_range {
    double allowed; /* the slowdown; 0 for no prediction */
    double low, likely, high;
};

struct saving_forecast {
    struct saving_range by_default;
    struct saving_range offer; /* with a larger slowdown, if the default saves little */
    bool partial;              /* it is from one node's part of a larger job */
    double user;               /* the number of the job's user, or NAN */
};
