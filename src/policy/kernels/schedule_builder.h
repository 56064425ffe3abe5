/* Writes the region schedules of one pass. */
#pragma once

#include "policy/kernels/playback.h"
#include "policy/kernels/region_schedule.h"

struct schedule_builder {
    struct sequence blocks; /* of launches that are too short to change clocks for */
    int *ends;
    struct lags lags;
};

/* The sequence's table must suit `play_back`. */
bool schedule_builder_prepare(const struct sequence *sequence, struct lags lags,
                              struct arena *arena, struct schedule_builder *schedule_builder,
                              struct error *error);

/*
 * Sets the cues of a region schedule that runs the blocks which hardly mind at the lowest core
 * clock, and the rest at the top. Returns its cost less that of the top clock; 0 if there are no
 * such blocks.
 */
struct cost compose_contrast(const struct schedule_builder *schedule_builder,
                             struct region_schedule *region_schedule);

/*
 * Sets the cues of a region schedule that takes no longer than the core clock of setting `home`
 * would, and how much less energy it needs. Where no region schedule is worth having, that is 0.
 */
bool compose(const struct schedule_builder *schedule_builder, int home,
             struct region_schedule *region_schedule, double *gain_j, struct error *error);
