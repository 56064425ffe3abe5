/* Builds a profile from a few measured runs of a job, each under its own clocks. */
#pragma once

#include "plan/profile.h"

/* A typical step of one run. */
struct trial {
    int *core_mhz;    /* of each operation */
    double *op_s;     /* of each operation */
    double *step_s;   /* of each rank */
    double *energy_j; /* of each rank */
    double span_s;    /* on rank 0, from the first operation's start to the last's end; or NAN */
    double metering_error; /* relative, in the energy of so few steps; 0 if there were many */
    long steps;            /* of which this is the mean */
};

struct trials {
    const struct graph *graph;
    struct trial *items;
    int count;

    /* Relative, from step to step: of one operation, and of all a rank's together. 0 if unknown. */
    double op_noise, rank_noise;
};

/* How well a profile reproduces the trials that it came from. */
struct fit {
    double explained;    /* the least share of a trial's step time that its graph accounts for */
    double time_error;   /* mean, relative */
    double energy_error; /* mean, relative */
};

bool trial_create(const struct graph *graph, struct arena *arena, struct trial *trial,
                  struct error *error);

/* The core or memory clocks that the GPUs offer, highest first. */
struct clocks {
    int count;
    const int *mhz;
};

/* The profile gets a point at each offered clock within the trials' range. */
bool calibrate(const struct trials *trials, struct clocks offered, struct arena *arena,
               struct profile *profile, struct fit *fit, struct warnings *warnings,
               struct error *error);

/* For trials without a list of clocks: those that they used, and those that must lie between. */
bool trials_guess_clocks(const struct trials *trials, struct arena *arena, struct clocks *clocks,
                         struct error *error);
