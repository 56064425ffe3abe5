/* How far a fleet is from fitting its limits, and which jobs to pause so that the rest do. */
#pragma once

#include "site/fleet.h"

struct shortfall {
    double *needs_w; /* by limit: its jobs' least powers */
    double short_w;  /* the least that must be shed for every limit to hold; 0 if they do */
    bool *paused;    /* by job; none of them could go on */
    int paused_count;
    bool curable; /* pausing them is enough */
};

/* Pauses the jobs that are worth least for the power that they free. Their GPUs draw `idle_w`. */
bool shortfall_find(const struct fleet *fleet, double idle_w, struct arena *arena,
                    struct shortfall *shortfall, struct error *error);
