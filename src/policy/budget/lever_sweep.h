/*
 * Measures how far each lever moves power and throughput. Every round tries each setting of each
 * lever once, in a new random order, so that drift in the job cannot pass for a lever's effect.
 */
#pragma once

#include "base/random.h"
#include "base/stats.h"
#include "policy/levers.h"

enum { SWEPT_MAX = 8 };

enum sweep_metric {
    PEAK_W, /* the 95th percentile of a turn's levels */
    MEAN_W,
    RATE,
    SWEEP_METRICS,
};

struct swept_setting {
    struct tally metrics[SWEEP_METRICS];
    double latest[SWEEP_METRICS];
    int latest_round;
};

struct swept_lever {
    struct choices choices; /* with fewer than two settings, it is not swept */
    struct swept_setting settings[SWEPT_MAX];

    /* The share that is lost from its most powerful end to its least, in each round. */
    struct tally drops[SWEEP_METRICS];
};

struct lever_trial {
    enum lever_kind lever;
    int setting;
};

struct lever_sweep {
    struct swept_lever levers[LEVERS];
    double window_s;
    int rounds;
    struct random random;

    int round; /* from 1 */
    struct lever_trial order[LEVERS * SWEPT_MAX];
    int trial_count, at;
};

struct sweep_request {
    bool wanted[LEVERS];
    int rounds;
    double window_s;
    uint64_t seed;
};

/* It sweeps the wanted levers that the job or its GPUs have. Either of those may be all zeros. */
void lever_sweep_open(struct lever_sweep *sweep, const struct sweep_request *request,
                      struct batch_shape shape, struct setting_range range);

/* Gives the lever and the setting for the next turn. Returns false once all rounds are done. */
bool lever_sweep_next(const struct lever_sweep *sweep, enum lever_kind *lever, double *setting);

/* With NULL, that trial is skipped in this round. */
void lever_sweep_report(struct lever_sweep *sweep, const struct turn *turn);

enum authority { NOT_SWEPT, UNCLEAR, NO_AUTHORITY, AUTHORITY };

/* A lever has authority if the drop in peak power surely exceeds LEAST_AUTHORITY. */
enum authority lever_authority(const struct swept_lever *lever);
