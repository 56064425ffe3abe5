/*
 * With the other ranks' operations pinned in time, each operation of one rank has a window. Any
 * clocks that keep to the windows keep to the step's limit, so ranks can be improved one by one.
 */
#pragma once

#include "plan/graph.h"

struct op_windows {
    const struct graph *graph;
    double transfer_s, limit_s;
    double *op_s;            /* each operation's duration, which the caller keeps up to date */
    double *ready_s, *due_s; /* of the operations of the rank that was last opened */
    double *finish_s;
};

/* Pinning the others first late and then early hands the slack around. */
enum pinning { PIN_LATE, PIN_EARLY };

bool op_windows_create(const struct graph *graph, double transfer_s, double limit_s,
                       struct arena *arena, struct op_windows *windows, struct error *error);

/* Finds when each of a rank's operations has its input, and when others need its result. */
void op_windows_open(struct op_windows *windows, int rank, enum pinning pinning);
