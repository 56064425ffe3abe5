/* Gathers a pipeline's first steps from its ranks' reports, and makes one forecast from them. */
#pragma once

#include "policy/energy/learning.h"
#include "session/rank_table.h"

/* A zeroed one is ready for use. */
struct forecaster {
    long steps;
    bool done;

    struct arena arena;
    bool has_graph;
    struct graph graph;
    struct gpu_facts gpu;
    struct learning learning;
    struct step_parts parts;
};

/* Call when a new set of ranks starts. */
void forecaster_restart(struct forecaster *forecaster);

/* Takes every step that all ranks have now reported. Returns whether it has enough. */
bool forecaster_update(struct forecaster *forecaster, struct rank_table *table);

/*
 * Frees all that it holds, and takes no more steps. Gives NAN for a job that is no pipeline, and
 * fails for one that cannot be forecast.
 */
bool forecaster_finish(struct forecaster *forecaster, const struct rank_table *table,
                       double *saving, struct error *error);
