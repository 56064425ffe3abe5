/* The jobs that `fleet allocate` splits a budget between, from tables and run folders. */
#pragma once

#include "site/allocation/fleet.h"

struct fleet_sources {
    const char *const *curves; /* tables and run folders, ended by NULL */
    const char *terms;         /* a table of jobs' weights, floors, racks and rows; or NULL */
    const char *limits;        /* or NULL */
    double budget_w;
    double floor; /* of each job that states none */
};

/* `simulated` says whether any curve comes from simulated GPUs. */
bool fleet_read(const struct fleet_sources *sources, struct arena *arena, struct fleet *fleet,
                bool *simulated, struct warnings *warnings, struct error *error);
