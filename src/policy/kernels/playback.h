/*
 * Predicts a pass under a region schedule. Unlike in a sequence's own costs, a change stalls
 * nothing: the GPU runs at the old clocks until it acts.
 */
#pragma once

#include "plan/kernels/sequence.h"

/* From asking for a clock until it acts, at the median. */
struct lags {
    double core_s, memory_s;
};

struct wish {
    double at_s;
    int setting;
};

/*
 * The mean cost, over slow and quick changes, of a pass that follows another like it. The table
 * must have every core clock at each memory clock. The last wish is for the setting to start at.
 */
struct cost play_back(const struct sequence *sequence, struct lags lags, const struct wish *wishes,
                      int count);
