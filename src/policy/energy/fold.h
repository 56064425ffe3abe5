/*
 * Folds a step's data-parallel replicas into one, for the tuner. The job goes at the pace of its
 * busiest replicas, so those are the ones that it is shown.
 */
#pragma once

#include "base/stats.h"
#include "policy/energy/step.h"

struct fold {
    const struct graph *graph;
    int replicas;
    struct strand *strands;
    struct window changes; /* of a typical replica's arrival, from one step to the next */
    double *scratch;
    double *op_s;
    struct rank_step *ranks;
};

bool fold_create(const struct graph *graph, int replicas, struct arena *arena, struct fold *fold,
                 struct error *error);

/*
 * Takes each replica's step, and which of them were `slowed` to wait less for the others. The rest
 * give the result its order. It points into `fold`.
 */
struct step fold_step(struct fold *fold, const struct step *steps, const bool *slowed);

/* The least difference between two replicas' work, as a share of it, that is more than chance. */
double fold_tolerance(const struct fold *fold);

#define LEAST_TOLERANCE 0.015
