/* Turns a solved relaxation into real clocks. */
#pragma once

#include "plan/relaxation.h"

struct op_windows {
    const struct graph *graph;
    double transfer_s, limit_s;
    double *op_s;            /* each operation's duration, which the caller keeps up to date */
    double *ready_s, *due_s; /* of the operations of the rank that was last opened */
    double *finish_s;
};

/* Pinning the others first late and then early lets every rank use the slack. */
enum pinning { PIN_LATE, PIN_EARLY };

bool op_windows_create(const struct graph *graph, double transfer_s, double limit_s,
                       struct arena *arena, struct op_windows *windows, struct error *error);

/* Finds when each of a rank's operations has its input, and when others need its result. */
void op_windows_open(struct op_windows *windows, int rank, enum pinning pinning);

/*
 * Fills `core_mhz` with a plan that ends no later than the relaxation, if clocks change at once.
 * Each of `dives` solves and rounds once more, and may find a better one.
 */
bool round_relaxation(const struct relaxation *relaxation, int dives, int *core_mhz,
                      struct error *error);

enum { EXACT_OPS_MAX = 32 };

/*
 * For a small graph, where one operation's rounding is a large share of the step. Looks for the
 * cheapest plan that ends within `limit_s` if clocks change at once, and costs less than `gap_j`
 * above the relaxation. Returns whether it found any. With many clocks it may stop short of the
 * best.
 */
bool search_exactly(struct relaxation *relaxation, double limit_s, double gap_j, int *core_mhz);
