/* The schedules that follow from a few numbers. */
#pragma once

#include "plan/profile.h"

enum schedule_kind { SCHEDULE_1F1B, SCHEDULE_GPIPE, SCHEDULE_INTERLEAVED };

struct schedule {
    enum schedule_kind kind;
    int stages, microbatches;
    int stages_per_rank; /* if interleaved */
};

bool schedule_build(struct schedule schedule, struct arena *arena, struct graph *graph,
                    struct error *error);

bool graph_is_1f1b(const struct graph *graph);

/*
 * A job without a pipeline: each microbatch's forward and backward pass, and then the optimizer if
 * `profile` has it. With a profile of whole steps, each microbatch is one of those.
 */
bool graph_loop(const struct profile *profile, int microbatches, struct arena *arena,
                struct graph *graph, struct error *error);
