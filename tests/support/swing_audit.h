/* Judges how fast the simulator's true power moves, every 10 ms. */
#pragma once

#include "support/machine.h"

enum { SWING_AUDIT_POINTS = 4096 };

/* Start with `{.window_s = ...}`. The GPUs count as idle until the first call. */
struct swing_audit {
    double window_s;
    double rise_w, fall_w; /* the greatest, from one window's mean to the next one's */
    double step_w;         /* the greatest rise from one 100 ms to those a window later */

    long points;
    double idle_w, at_s, used_j;
    double ring_j[SWING_AUDIT_POINTS];
};

/* Call at least every few milliseconds. */
void swing_audit_follow(struct swing_audit *audit, struct sim_world *world);
