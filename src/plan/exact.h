/* The best plan of a small graph, where one operation's rounding is a large share of the step. */
#pragma once

#include "plan/relaxation.h"

enum { EXACT_OPS_MAX = 32 };

/*
 * Looks for the cheapest plan that ends within `limit_s` if clocks change at once, and costs less
 * than `gap_j` above the relaxation. Returns whether it found any. The search has a limit too, so
 * with many clocks it may stop short of the best.
 */
bool search_exactly(struct relaxation *relaxation, double limit_s, double gap_j, int *core_mhz);
