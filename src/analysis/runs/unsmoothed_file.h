/* Predicts what a job that was held to a ramp would have drawn without it. */
#pragma once

#include "analysis/power_stats.h"

struct unsmoothed {
    struct ramp ramp;               /* from one window's mean to the next one's */
    struct oscillation oscillation; /* the strongest; zeros if none stands out */
    double lost_s;                  /* by which the ramp made the job longer */
};

/* From a run folder. The ramp and the time are NAN for a job that never reached full speed. */
bool unsmoothed_read(const char *folder, double window_s, struct unsmoothed *found,
                     struct error *error);
