/* How strongly the total power swings at each frequency. */
#pragma once

#include "analysis/total.h"

enum { OSCILLATIONS_MAX = 3 };

struct oscillation {
    double frequency_hz;
    double amplitude_w; /* half the swing, from trough to crest */
};

/* A zeroed spectrum is that of a log that is too short for one. */
struct spectrum {
    int count;
    double *frequency_hz, *amplitude_w;
    int oscillation_count;
    struct oscillation oscillations[OSCILLATIONS_MAX]; /* strongest first */
};

/* Goes up to half the rate of readings that are `interval_s` apart. */
bool spectrum_find(const struct total *total, double interval_s, struct arena *arena,
                   struct spectrum *spectrum, struct error *error);
