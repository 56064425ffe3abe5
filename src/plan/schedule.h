/* The schedules that follow from a few numbers. */
#pragma once

#include "plan/graph.h"

enum schedule_kind { SCHEDULE_1F1B, SCHEDULE_GPIPE, SCHEDULE_INTERLEAVED };

struct schedule {
    enum schedule_kind kind;
    int stages, microbatches;
    int stages_per_rank; /* if interleaved */
};

bool schedule_build(struct schedule schedule, struct arena *arena, struct graph *graph,
                    struct error *error);

bool graph_1f1b(int stages, int microbatches, struct arena *arena, struct graph *graph,
                struct error *error);
bool graph_is_1f1b(const struct graph *graph);
