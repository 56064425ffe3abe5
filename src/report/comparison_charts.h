/* The charts of a comparison's page. Each has a bounded size, however many runs there are. */
#pragma once

#include <stdio.h>

#include "analysis/compare/comparison.h"

/* Throughput against efficiency, with the Pareto set, the recommendation and the limit. */
void chart_runs(FILE *out, const struct comparison *comparison);

/* Up to INKS contrasts of one factor, against batch size. Every pair must have one. */
void chart_contrasts(FILE *out, const struct contrast *const *contrasts, int count);
