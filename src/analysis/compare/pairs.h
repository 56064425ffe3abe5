/* Like with like: pairs of runs that differ in one thing only. */
#pragma once

#include "analysis/compare/candidate.h"

/* Each side is the first run of its configuration, and stands for the mean of all of them. */
struct pair {
    enum trait_name factor; /* PRECISION, ARCHITECTURE or BATCH */
    const struct candidate *from, *to;
    double energy_change; /* for each token, as a share of `from`'s */
    double throughput_change;
};

/* One comparison at successive batch sizes, such as FP8 against BF16 for a model on some GPUs. */
struct contrast {
    enum trait_name factor;
    int count;
    const struct pair *pairs;
};

struct pairing {
    int pair_count, contrast_count;
    struct pair *pairs;
    struct contrast *contrasts; /* by precision, then architecture, then batch */
};

bool pairs_find(const struct candidates *runs, struct arena *arena, struct pairing *pairing,
                struct warnings *warnings, struct error *error);
