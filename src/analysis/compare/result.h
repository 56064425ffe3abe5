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

struct candidate {
    const char *name;   /* printable, like `source` */
    const char *source; /* a folder, or a table's path and line */
    struct trait traits[TRAITS];
    double tokens_per_s, power_w; /* of all its GPUs together */
    double loss, score;           /* NAN if unknown */
};

struct candidates {
    int count, capacity;
    struct candidate *items;
};

/* A run as its owner describes it. Unknown text is "", and an unknown count is 0. */
struct description {
    const char *source, *name, *architecture, *precision, *gpu;
    int gpus, batch;
    bool simulated;
    double tokens_per_s, power_w, loss, score;
};

/* Copies what it needs. A zeroed list is empty. */
bool candidates_add(struct candidates *list, const struct description *run, struct arena *arena,
                    struct error *error);

/* Sets of traits are bit masks. */
#define TRAIT(name) (1U << (name))
#define ALL_TRAITS (TRAIT(TRAITS) - 1)

/* Orders two runs by these traits alone, as for qsort. */
int candidate_order(const struct candidate *a, const struct candidate *b, unsigned traits);

static inline const char *candidate_label(const struct candidate *run, enum trait_name trait)
{
    return run->traits[trait].label;
}

static inline bool candidate_is_simulated(const struct candidate *run)
{
    return run->traits[BASIS].number > 0;
}

static inline double candidate_token_j(const struct candidate *run)
{
    return run->power_w / run->tokens_per_s;
}
