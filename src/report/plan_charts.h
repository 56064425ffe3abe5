/* The charts of a plan, for its own page and for a run's. */
#pragma once

#include <stdio.h>

#include "plan/planner.h"

/* What the timelines share, so that they can be compared. */
struct timeline_scale {
    double end_s;
    int low_mhz, top_mhz;
};

/* What the charts need, worked out before the page is opened, since that can fail. */
struct drawing {
    const struct graph *graph;
    const struct plan *plan;
    const int *top_mhz;
    struct timeline before, after;
    struct timeline_scale scale;
    struct curve frontier;
};

/* Works out the curve too, if `frontier` is empty. */
bool drawing_prepare(const struct pipeline *pipeline, const struct plan *plan,
                     struct curve frontier, struct arena *arena, struct drawing *drawing,
                     struct error *error);

/* Energy against step time, and then one step by clock, before and after. */
void page_drawing(FILE *out, const struct drawing *drawing);
