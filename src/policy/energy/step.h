/* A measured step. */
#pragma once

#include "plan/graph.h"

struct rank_step {
    double time_s;
    double energy_j; /* NAN if unknown */
    double core_mhz; /* the mean, observed during operations; NAN if unknown */
};

/* Each set of clocks that ranks are ordered to run has an id. These two are special. */
enum { ORDER_BASELINE = 0, ORDER_MIXED = -1 };

/* One step of a replica, or of the whole job. */
struct step {
    long index;
    int order;          /* that all ranks ran under, or ORDER_MIXED */
    const double *op_s; /* NULL if the step did not follow the graph */
    const struct rank_step *ranks;
    double span_s;   /* the time on rank 0 that clocks can affect: all of a loop's step */
    double energy_j; /* NAN if unknown */
    double switch_s; /* the mean time of its clock changes, or NAN */
};

double step_busy_s(const struct graph *graph, const struct step *step, int rank);

/* What all replicas used in one step; NAN if any of that is unknown. */
double replicas_energy_j(const struct step *steps, int replicas);
