/* Which of several runs does a token or a step with the least energy, within the user's limits. */
#pragma once

#include "analysis/compare/result.h"
#include "analysis/tariff.h"

/*
 * Two configurations that differ in one trait. Each side is the first run of its configuration, and
 * stands for the mean of all of them.
 */
struct pair {
    enum trait_name factor; /* PRECISION, ARCHITECTURE or BATCH */
    const struct run_result *from, *to;
    double energy_change; /* for each token or step, as a share of `from`'s */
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

/* Each may be NAN, for no limit. */
struct constraints {
    double tokens_per_s;
    double step_time_s;
    double quality_loss;
};

struct assessment {
    const struct run_result *run;
    double quality_loss; /* how far behind the best run, as a share of that one's; NAN if unknown */
    bool eligible;       /* false for a simulated run if there are measured ones */
    bool pareto;         /* no other is as fast and as efficient, and better at one */
    bool meets;          /* it is eligible, and meets the constraints */
};

struct comparison {
    const struct run_results *runs;
    struct tariff tariff;
    struct constraints constraints;          /* those that could be applied */
    double least_throughput;                 /* that they allow, in the runs' unit; or NAN */
    const struct run_result *without_tokens; /* the first such run; NULL unless compared by step */
    unsigned known_traits;                   /* that some run has */
    bool alike;          /* there are several runs, and no known trait tells them apart */
    const char *quality; /* "loss" or "score", whichever quality is measured by; or NULL */
    bool simulated;      /* some run is */

    struct assessment *assessments;       /* in the order of the runs */
    const struct assessment **ranked;     /* all of them, least energy for the same work first */
    const struct assessment *recommended; /* NULL if none meets the constraints */
    const struct assessment *fastest;     /* of the eligible runs that are good enough; or NULL */
    int model_count;
    const struct assessment **model_bests; /* each model's cheapest that qualifies, ranked */
    struct pairing pairing;
};

/* Sets the unit of the runs, of which there must be at least one. */
bool comparison_make(struct run_results *runs, struct constraints constraints, struct tariff tariff,
                     struct arena *arena, struct comparison *comparison, struct warnings *warnings,
                     struct error *error);
