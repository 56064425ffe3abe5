/* A set of clocks as ranks are ordered to run it, and what its steps should look like. */
#pragma once

#include "plan/planner.h"

/* The clocks for one step of one replica. */
struct directive {
    int id;
    const int *core_mhz;      /* of each operation, with 0 for unlocked; NULL for the baseline */
    const double *handover_s; /* see timeline.h; NULL to ask for each clock as a pass ends */
};

struct clock_plan {
    struct directive directive;
    struct cost cost;
    double arrival_s;
    double *op_s;
    double *busy_s; /* each rank's working time */
};

/* Leaves the directive's id to the caller. */
bool clock_plan_lay(const struct pipeline *pipeline, const int *core_mhz, struct arena *arena,
                    struct clock_plan *clock_plan, struct error *error);

/* When a replica is ready to meet the others, which is before its optimizer runs. */
double arrival_of(const struct graph *graph, const double *finish_s);

/* How far a live plan keeps from what its profile promises. */
struct caution {
    double stretch; /* lower clocks are taken to add so much more time, as a share of theirs */
    double doubt;   /* and so much more as a share of the operation, up to the most they could */
    struct luck jitter;
};

/* Plans for a step that is longer than the baseline's by the share `slowdown`. */
bool plan_cautiously(const struct pipeline *pipeline, struct caution caution, double slowdown,
                     bool held, struct arena *arena, struct plan *plan, struct error *error);
