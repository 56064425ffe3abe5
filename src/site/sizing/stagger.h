/* Chooses when each job starts, for the lowest peak of the site's mean power over a window. */
#pragma once

#include "site/sizing/mix.h"

struct stagger_goal {
    long window, horizon; /* in ticks */
    int max_delay_s;
    uint64_t seed;
};

/* Writes a delay for each copy. The peak is never above that of no delays. */
bool stagger(const struct mix *mix, struct stagger_goal goal, int *delays_s, struct error *error);
