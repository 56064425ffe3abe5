/* What a power limit does to a job: each pass runs at the highest clock whose power fits. */
#pragma once

#include "plan/timeline.h"

/* The limits between which a profile can tell: the most that any pass draws at each end of it. */
struct power_range {
    double lowest_w, top_w;
};

struct power_range capping_range(const struct profile *profile);

/* Copies a profile without the points that draw more. A curve keeps its lowest in any case. */
bool capping_trim(const struct profile *profile, double limit_w, struct arena *arena,
                  struct profile *capped, struct error *error);

/* A step with no clock locked, under a limit on each rank. */
bool capping_predict(const struct pipeline *pipeline, double limit_w, struct cost *cost,
                     struct error *error);
