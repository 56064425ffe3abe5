/* What a run folder shows of its job's throughput against power. */
#pragma once

#include "plan/power_curve.h"

struct run_curve {
    const char *name; /* the label of a measured run, or else the folder */
    int gpus;
    bool simulated;
    struct power_curve curve;
};

/* `run` gives a predicted curve, a sweep or steering a measured one, and `measure` one point. */
bool run_curve_read(const char *folder, struct arena *arena, struct run_curve *run,
                    struct warnings *warnings, struct error *error);
