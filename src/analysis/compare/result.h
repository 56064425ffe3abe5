/* The result of one run, for comparison: what ran, on what, and how it did. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum trait_name { BASIS, MODEL, ARCHITECTURE, PRECISION, GPU, GPUS, BATCH, TRAITS };

/* Traits are ordered, and told apart, by number and then by key. An unknown one is 0 and "". */
struct trait {
    double number;   /* a count; a model's parameters, if its name gives them; a precision's rank */
    const char *key; /* the same however the label was written */
    const char *label; /* printable */
};

/* The numbers of the two architectures that are known. */
enum { DENSE = 1, MIXTURE_OF_EXPERTS };

struct run_result {
    const char *name;   /* printable, like `source` */
    const char *source; /* a folder, or a table's path and line */
    struct trait traits[TRAITS];
    double tokens_per_s, power_w; /* of all its GPUs together */
    double loss, score;           /* NAN if unknown */
};

struct run_results {
    int count, capacity;
    struct run_result *items;
};

/* A run as its owner describes it. Unknown text is "", and an unknown count is 0. */
struct description {
    const char *source, *name, *architecture, *precision, *gpu;
    int gpus, batch;
    bool simulated;
    double tokens_per_s, power_w, loss, score;
};

/* Copies what it needs. A zeroed list is empty. */
bool run_results_add(struct run_results *list, const struct description *run, struct arena *arena,
                     struct error *error);

/* Sets of traits are bit masks. */
#define TRAIT(name) (1U << (name))
#define ALL_TRAITS (TRAIT(TRAITS) - 1)

/* Orders two runs by these traits alone, as for qsort. */
int run_result_order(const struct run_result *a, const struct run_result *b, unsigned traits);

static inline const char *run_trait_label(const struct run_result *run, enum trait_name trait)
{
    return run->traits[trait].label;
}

static inline bool run_result_is_simulated(const struct run_result *run)
{
    return run->traits[BASIS].number > 0;
}

static inline double run_token_j(const struct run_result *run)
{
    return run->power_w / run->tokens_per_s;
}
