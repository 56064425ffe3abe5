/* What a job's operations cost at each clock, and what its graph leaves out. */
#pragma once

#include "plan/curve.h"
#include "plan/graph.h"

/* Waiting power as a share of working power at the top clock, where nothing says otherwise. */
#define TYPICAL_IDLE_SHARE 0.2

/*
 * A pass's power above idle, as a share of a forward or backward pass's. Energy counters are too
 * coarse to show it. An optimizer is bound by memory and a collective by the links, so this is
 * assumed.
 */
static inline double pass_activity(enum pass pass)
{
    return pass == OPTIMIZER ? 0.5 : 1;
}

/* The time from the end of a clock call until the change acts. */
struct settling {
    double time_s;  /* NAN if unknown */
    double error_s; /* the standard error of that */
};

struct profile {
    int stages;
    struct curve (*curves)[PASS_COUNT]; /* by stage; sorted by clock, and empty if never run */
    double idle_w;                      /* of a rank that waits; NAN if unknown */
    double transfer_s;                  /* of each result that travels between ranks */
    double overhead_s;                  /* once a step, at idle power: mostly the optimizer */
    struct settling settling;
    bool by_microbatch; /* a loop's may have curves for each of those, in place of stages */
};

static inline struct curve *profile_curve(const struct profile *profile, struct op op)
{
    return &profile->curves[profile->by_microbatch ? op.microbatch : op.stage][op.pass];
}

/* Goes through the curves of all stages and passes, including the empty ones. */
#define FOR_CURVES(profile, each)                                   \
    for (struct curve * (each) = (struct curve *)(profile)->curves; \
         (each) < (struct curve *)((profile)->curves + (profile)->stages); (each)++)

/* An operation at its top clock. */
static inline struct point profile_top(const struct profile *profile, struct op op)
{
    return profile_curve(profile, op)->points[0];
}

/* Makes a profile whose curves are all empty. */
bool profile_create(int stages, struct arena *arena, struct profile *profile, struct error *error);

/* Refuses a profile that lacks a curve for one of the graph's operations. */
bool profile_covers(const struct profile *profile, const struct graph *graph, struct error *error);

/* Like profile_covers, but first splits or joins the backward pass's curves to suit the graph. */
bool profile_adapt(struct profile *profile, const struct graph *graph, struct arena *arena,
                   struct warnings *warnings, struct error *error);

/* Makes each rank stand for `gpus` GPUs, which work and wait together. */
void profile_multiply(struct profile *profile, int gpus);

/* The mean power of work at the top clocks. */
double profile_top_power_w(const struct profile *profile);

bool profile_copy(const struct profile *profile, struct arena *arena, struct profile *copy,
                  struct error *error);

/*
 * Copies a loop's profile, with a curve for each operation: its pass's, times its `scales` entry.
 */
bool profile_scale_ops(const struct profile *profile, const struct graph *graph,
                       const double *scales, struct arena *arena, struct profile *copy,
                       struct error *error);

/* Overwrites a profile's points with those of a copy of it. */
void profile_assign_points(struct profile *profile, const struct profile *copy);

/* Copies a profile, with the time that each lower clock adds made longer by the share `stretch`. */
bool profile_stretch(const struct profile *profile, double stretch, struct arena *arena,
                     struct profile *copy, struct error *error);
