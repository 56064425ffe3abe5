/* What each GPU and each phase of a recording used, and what is wrong with the readings. */
#pragma once

#include "analysis/recording.h"
#include "base/arena.h"

struct usage {
    const char *name;
    double time_s; /* of a phase, summed over the GPUs */
    double energy_j;
    double max_w;
    double limited; /* the share of the time held back by the power limit; NAN if unknown */
};

struct usages {
    int gpu_count, phase_count;
    struct usage *gpus;
    struct usage *phases; /* most energy first; the name "" is for time in none */
    bool counted;         /* some energy is from the GPUs' counters */
    double counter_ratio; /* of the counter that disagrees most with its readings; or 0 */
    double interval_s;    /* between readings: the median, on the GPU where that is longest */
    double refresh_s;     /* between changes of a reading, if that is a sensor's period; or 0 */
};

/* Names point into the recording. */
bool usages_find(const struct recording *recording, struct arena *arena, struct usages *usages,
                 struct warnings *warnings, struct error *error);
