/* Runs trial plans through the timeline, with the noise to expect, and keeps the best. */
#pragma once

#include "plan/planner.h"

struct judge {
    const struct pipeline *pipeline;
    struct goal goal;
    struct cost baseline;
    int *top_mhz;
    int *trial; /* for the caller to fill */
    struct plan *best;

    struct timeline timeline;
    struct luck *luck; /* the draws of noise, one after another; NULL without jitter */
    double noise_s;    /* what they add to the baseline's step */
    long work;         /* the operations that have been through the timeline */
};

bool judge_create(const struct pipeline *pipeline, struct goal goal, struct arena *arena,
                  struct judge *judge, struct error *error);

/* Starts `best` at top clocks, for a new deadline. If those miss it, its energy is INFINITY. */
bool judge_open(struct judge *judge, double deadline_s, struct arena *arena, struct plan *best,
                struct error *error);

/* Keeps the trial if it is on time and the cheapest yet. Returns by what share it is late. */
double judge_trial(struct judge *judge);

/* The same, but quicker to turn a trial down. Returns whether it is kept. */
bool judge_accepts(struct judge *judge);
