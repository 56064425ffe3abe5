/* Writes the scores of one pass. */
#pragma once

#include "kernels/playback.h"
#include "kernels/score.h"

struct composer {
    struct sequence blocks; /* of launches that are too short to change clocks for */
    int *ends;
    struct lags lags;
};

/* The sequence's table must suit `play_back`. */
bool composer_prepare(const struct sequence *sequence, struct lags lags, struct arena *arena,
                      struct composer *composer, struct error *error);

/*
 * Sets the cues of a score that runs the blocks which hardly mind at the lowest core clock, and the
 * rest at the top. Returns its cost less that of the top clock; 0 if there are no such blocks.
 */
struct cost compose_contrast(const struct composer *composer, struct score *score);

/*
 * Sets the cues of a score that takes no longer than the core clock of setting `home` would, and
 * how much less energy it needs. Where no score is worth having, that is 0.
 */
bool compose(const struct composer *composer, int home, struct score *score, double *gain_j,
             struct error *error);
