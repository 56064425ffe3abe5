/* Measured steps, and the averages of several that ran under the same clocks. */
#pragma once

#include "base/stats.h"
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

struct rank_tally {
    struct tally time_s, energy_j, core_mhz, busy_s;
};

struct batch {
    const struct graph *graph;
    struct tally *op_s;
    struct rank_tally *ranks;
    struct tally span_s;
};

bool batch_create(const struct graph *graph, struct arena *arena, struct batch *batch,
                  struct error *error);
void batch_clear(struct batch *batch);
void batch_add(struct batch *batch, const struct step *step);

static inline long batch_steps(const struct batch *batch)
{
    return batch->span_s.count;
}

/* The typical relative deviation of one operation's time. */
double batch_jitter(const struct batch *batch);

/* The relative deviation of working time from step to step, on the rank where it is greatest. */
double batch_variation(const struct batch *batch);

/* How far a rank's working time can stray by chance, relative to it; at least `least`. */
double batch_tolerance(const struct batch *batch, int rank, double least);
