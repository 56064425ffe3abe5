/* Measured steps: one step, the statistics of several, and a filter for outliers. */
#pragma once

#include "base/stats.h"
#include "plan/timeline.h"

/* How much work a microbatch holds. A zeroed one is unknown. */
struct batch_size {
    double tokens;    /* padding included */
    double sequences; /* that they are divided among, or 0 */
};

#define SIZE_MOST 1e15

/* What one operation of a loop held, and how its rank slowed it. Each may be 0 for unknown. */
struct op_load {
    struct batch_size size;
    double found_s; /* the rank's estimate of its time on the GPU as found */
    double slowed;  /* the share that the rank added, beyond its order, to arrive with the others */
};

/*
 * How a step of varying size compares with one of the reference size. It is zero in a steady job.
 */
struct scaling {
    struct cost used;   /* by the whole job, as measured */
    struct cost weight; /* what it would take as found, as a share of the reference step */
    double expected;    /* the same for energy, with light replicas slowed as they were */
    double variation;   /* that the noise in all replicas' passes gives its working time */
};

struct rank_step {
    double time_s;
    double energy_j; /* NAN if unknown */
    double core_mhz; /* the mean, observed during operations; NAN if unknown */
};

/* Each set of clocks that ranks are ordered to run has an id. These two are special. */
enum { ORDER_BASELINE = 0, ORDER_MIXED = -1 };

/* A change that takes longer than this to act counts as one that does not act. */
#define LONGEST_SWITCH_S 0.6

/* One step of a replica, or of the whole job. */
struct step {
    long index;
    int order;             /* that all ranks ran under, or ORDER_MIXED */
    const double *op_s;    /* NULL if the step did not follow the graph */
    const double *start_s; /* into its rank's step; in a pipeline, NAN beyond LONGEST_SWITCH_S */
    const struct op_load *loads; /* NULL in a pipeline */
    const struct rank_step *ranks;
    double span_s;   /* the time on rank 0 that clocks can affect: all of a loop's step */
    double energy_j; /* NAN if unknown */
    double switch_s; /* the mean time of its clock calls, or NAN */
    double lag_s;    /* the longest that a lower clock was seen to take to act; or 0 */
    struct scaling scaling;
};

/* Room for what a step points to. */
struct step_parts {
    double *op_s, *start_s;
    struct op_load *loads;
    struct rank_step *ranks;
};

/* The arena says whether these two failed. */
struct step_parts step_parts_create(const struct graph *graph, struct arena *arena);
struct step step_clone(const struct graph *graph, const struct step *step, struct arena *arena);

/*
 * Work between a loop's passes, such as an exposed all-reduce, runs at the next pass's clock, and
 * so is made part of that pass. It is the shortest of the replicas' gaps, since the others also
 * wait. `gaps_s` has a window for each operation, by which an unusual pause is told and left out.
 */
void steps_close_gaps(const struct graph *graph, const struct step_parts *parts, int replicas,
                      struct window *gaps_s);

/* Whether two values are both known, and differ by more than a share. */
bool values_differ(double value, double other, double share);

/* Whether each pass of each of a loop's replicas has a size. */
bool steps_have_sizes(const struct graph *graph, const struct step *steps, int replicas);

/* Whether any microbatch's size differs between replicas, or the first one's from `tokens`. */
bool steps_differ_in_size(const struct graph *graph, const struct step *steps, int replicas,
                          double tokens);

double step_busy_s(const struct graph *graph, const struct step *step, int rank);

/* What all replicas used in one step; NAN if any of that is unknown. */
double replicas_energy_j(const struct step *steps, int replicas);

struct rank_tally {
    struct tally time_s, energy_j, core_mhz, busy_s;
    struct tally lead_s; /* from its step's start to its first operation, up to LONGEST_SWITCH_S */
};

/* The statistics of several steps that ran under the same clocks. */
struct step_stats {
    const struct graph *graph;
    struct tally *op_s;
    struct rank_tally *ranks;
    struct tally span_s;
    double least_variation; /* that of the latest step's scaling */
};

bool step_stats_create(const struct graph *graph, struct arena *arena, struct step_stats *stats,
                       struct error *error);
void step_stats_clear(struct step_stats *stats);
void step_stats_add(struct step_stats *stats, const struct step *step);

static inline long step_stats_steps(const struct step_stats *stats)
{
    return stats->span_s.count;
}

static inline double step_stats_step_s(const struct step_stats *stats)
{
    return stats->ranks[0].time_s.mean;
}

/* How long to measure: so many steps, and long enough for the energy counter to resolve. */
struct step_stats_length {
    int steps;
    double seconds;
};

/* How many steps like these that takes. */
long step_stats_steps_in(const struct step_stats *stats, struct step_stats_length length);

/* The typical relative deviation of one operation's time. */
double step_stats_jitter(const struct step_stats *stats);

/* The relative deviation of working time from step to step, on the rank where it is greatest. */
double step_stats_variation(const struct step_stats *stats);

/* How far a rank's working time can stray by chance, relative to it; at least `least`. */
double step_stats_tolerance(const struct step_stats *stats, int rank, double least);

/* Whether some rank's work was quicker in `stats` than in `other`, beyond `usual`'s noise. */
bool step_stats_is_quicker(const struct step_stats *stats, const struct step_stats *other,
                           const struct step_stats *usual, double least);

/* Drops steps that say nothing about clocks: warm-up, checkpoints, evaluation. Start zeroed. */
struct outlier_filter {
    long seen;
    struct window unexplained_s;
    bool last_passed, disturbed;
};

/*
 * Takes every step in turn. `clock_share` is the first operation's clock over the baseline's, and
 * `scratch_s` has room for each of the graph's operations.
 */
bool outlier_filter_passes(struct outlier_filter *filter, const struct graph *graph,
                           const struct step *step, double clock_share, double *scratch_s);
