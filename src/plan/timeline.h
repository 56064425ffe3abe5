/* Predicts a step: when each operation runs under a plan, and what the whole step costs. */
#pragma once

#include "plan/profile.h"

struct pipeline {
    const struct graph *graph;
    const struct profile *profile;
    double switch_s; /* from asking for a clock until it acts */
};

/* One step, for all ranks together. */
struct cost {
    double time_s;
    double energy_j;
};

struct timeline {
    double *start_s, *finish_s; /* of each operation */
    int *in_force;              /* scratch, for each rank */
};

bool timeline_create(const struct graph *graph, struct arena *arena, struct timeline *timeline,
                     struct error *error);

/*
 * Runs each operation at its clock in `core_mhz`, and `pace` times as long as the profile says
 * (NULL for 1). A rank starts the step at its top clock. It asks for an operation's clock when the
 * one before ends, and runs at the old clock until the change acts.
 */
struct cost timeline_run(struct timeline *timeline, const struct pipeline *pipeline,
                         const int *core_mhz, const double *pace);

/* The plan that runs everything at the top clock, or NULL without memory. */
int *top_clocks(const struct pipeline *pipeline, struct arena *arena);
