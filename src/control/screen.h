/* Sorts out the steps that say nothing about clocks: warm-up, checkpoints and evaluation. */
#pragma once

#include "control/batch.h"

/* A zeroed screen has seen nothing. */
struct screen {
    long seen;
    struct window unexplained_s;
    bool last_passed, disturbed;
};

/* Takes every step in turn. `scratch_s` has room for each of the graph's operations. */
bool screen_passes(struct screen *screen, const struct graph *graph, const struct step *step,
                   double *scratch_s);
