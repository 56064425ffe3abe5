/* Builds the region schedules of one pass. */
#pragma once

#include "policy/kernels/pass_model.h"
#include "policy/kernels/region_schedule.h"

struct schedule_builder {
    struct sequence blocks; /* of launches that are too short to change clocks for */
    int *ends;
    struct lags lags;
};

/* The sequence's table must have every core clock at each memory clock. */
bool schedule_builder_prepare(const struct sequence *sequence, struct lags lags,
                              struct arena *arena, struct schedule_builder *builder,
                              struct error *error);

/*
 * Builds a schedule that runs insensitive blocks at the lowest core clock, and the rest at the top.
 * Returns its cost less that of the top clock, which is 0 if there are no such blocks.
 */
struct cost schedule_builder_selective(const struct schedule_builder *builder,
                                       struct region_schedule *schedule);

/*
 * Builds a schedule that takes no longer than the core clock of setting `home` would, and gives how
 * much less energy it needs. Where no schedule is worth having, that is 0.
 */
bool schedule_builder_build(const struct schedule_builder *builder, int home,
                            struct region_schedule *schedule, double *gain_j, struct error *error);
