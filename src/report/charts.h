/* Charts as inline SVG. They take their ink from the page's style sheet. */
#pragma once

#include <stdio.h>

#include "plan/planner.h"

/* Energy against step time, with the baseline and the chosen plan marked. */
void chart_curve(FILE *out, const struct curve *frontier, const struct plan *plan);

/* The scales that timelines share, so that they can be compared. */
struct timeline_scale {
    double end_s;
    int low_mhz, top_mhz;
};

void chart_clock_legend(FILE *out, struct timeline_scale scale);

/* A row for each rank, and a bar for each operation, coloured by its clock. */
void chart_timeline(FILE *out, const struct graph *graph, const struct timeline *timeline,
                    const int *core_mhz, struct timeline_scale scale);
