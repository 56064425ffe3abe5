/* Schedules by name, or from the CSV files that torch.distributed.pipelining dumps. */
#pragma once

#include "plan/graph.h"

/* As the user gave it. A zeroed choice is 1F1B. */
struct schedule_choice {
    const char *name; /* or a file's path */
    int stages_per_rank;
};

bool schedule_is_file(struct schedule_choice choice);

/* The sizes are for a named schedule. A file has its own. */
bool schedule_load(struct schedule_choice choice, int stages, int microbatches, struct arena *arena,
                   struct graph *graph, struct error *error);
