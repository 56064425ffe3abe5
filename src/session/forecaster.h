/* Gathers a pipeline's first steps from its ranks' reports, and makes one forecast from them. */
#pragma once

#include "policy/energy/learning.h"
#include "session/rank_table.h"

/* A zeroed one is ready for use. */
struct forecaster {
    struct rank_table rank_table;
    long steps;
    bool done;

    struct arena arena;
    bool has_graph;
    struct graph graph;
    struct gpu_facts gpu;
    struct learning learning;
    double *op_s;
    struct rank_step *ranks;
};

void forecaster_join(struct forecaster *forecaster, struct link *link, const struct hello *hello);
void forecaster_leave(struct forecaster *forecaster, const struct link *link);

/* Takes over the report's memory. */
void forecaster_add(struct forecaster *forecaster, const struct link *link,
                    struct step_report *report);

bool forecaster_has_enough(const struct forecaster *forecaster);

/*
 * Frees all that it holds, and takes no more steps. Gives NAN for a job that is no pipeline, and
 * fails for one that cannot be forecast.
 */
bool forecaster_finish(struct forecaster *forecaster, double *saving, struct error *error);
