/* How far below the allowed slowdown a live plan aims, and how far it trusts its profile. */
#pragma once

#include "policy/energy/clock_plan.h"
#include "policy/energy/learning.h"

#define ASSUMED_SWITCH_S 0.01
#define SWITCH_JITTER 0.45 /* of 18,950 calls on a V100, one in twenty took twice the median */

struct safety_margin {
    double allowed, aim;
    double margin; /* for a baseline that may jump */
    struct caution caution;
};

/* For a profile that is fresh from probes of so many steps each. Leaves the jitter at zero. */
struct safety_margin safety_margin_for(const struct learning *learning, long probe_steps,
                                       double allowed);

/* Takes in that a plan has been measured to have this slowdown, which is too much. */
void safety_margin_back_off(struct safety_margin *safety_margin, double slowdown);

/* Takes back half of what back-offs have added. Returns false if there was nothing. */
bool safety_margin_relax(struct safety_margin *safety_margin);
