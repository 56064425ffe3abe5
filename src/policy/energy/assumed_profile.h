/* Assumes what only a change of clock could show, for a job that has had none. */
#pragma once

#include "policy/energy/learning.h"

struct assumptions {
    /* The share of a pass's time, and of an optimizer's, that grows as the clock falls. */
    double core_bound, optimizer_bound;
    double free_share; /* of the top clock, which can be given up before any time is added */
    double idle_share; /* of working power, that a waiting GPU draws */
    double call_s, settling_s;
};

/* Takes `learning` with only its baseline filled. */
bool assume_profile(const struct learning *learning, const struct assumptions *assumed,
                    struct arena *arena, struct profile *profile, struct error *error);

/* A typical pass's energy at a share of the top clock, over its energy at that clock. */
double typical_energy_share(double clock_share);
