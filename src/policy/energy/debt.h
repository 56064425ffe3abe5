/*
 * Time that the guard cannot see being lost: in the steps after a straggler recovers, and in a long
 * pass where the plan has spent the slack. It is counted in steps. A zeroed debt is none.
 */
#pragma once

#include <stdbool.h>

struct debt {
    double steps; /* negative for time that is saved up */
    bool resting; /* no replica should be slowed to another's pace */
    bool paying;  /* nothing should be slowed at all */
};

/*
 * Ends a step that lost so much beyond its plan. `unslowed` says that it went at the pace of the
 * GPUs as found, and so had all of the `allowed` slowdown to spare.
 */
void debt_settle(struct debt *debt, double lost, bool unslowed, double allowed, double step_s);
