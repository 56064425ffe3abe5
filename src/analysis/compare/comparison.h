/* Which of several runs makes a token with the least energy, within the user's limits. */
#pragma once

#include "analysis/compare/pairs.h"
#include "analysis/tariff.h"

/* Either may be NAN, for no limit. */
struct demands {
    double tokens_per_s;
    double quality_loss;
};

struct standing {
    const struct candidate *run;
    double quality_loss; /* how far behind the best run, as a share of that one's; NAN if unknown */
    bool competes;       /* a simulated run does not, beside measured ones */
    bool pareto;         /* no other is both as fast and as frugal, and better at one */
    bool meets;          /* it competes, and meets the demands */
};

struct comparison {
    const struct candidates *runs;
    struct tariff tariff;
    struct demands demands; /* those that could be applied */
    const char *quality;    /* "loss" or "score", whichever runs are judged by; or NULL */
    bool simulated;         /* some run is */

    struct standing *standings;         /* in the order of the runs */
    const struct standing **ranked;     /* all of them, least energy for each token first */
    const struct standing *recommended; /* NULL if none meets the demands */
    const struct standing *fastest;     /* of those that compete and are good enough; or NULL */
    int model_count;
    const struct standing **model_bests; /* each model's cheapest that meets the demands, ranked */
    struct pairing pairing;
};

/* There must be at least one run. */
bool comparison_make(const struct candidates *runs, struct demands demands, struct tariff tariff,
                     struct arena *arena, struct comparison *comparison, struct warnings *warnings,
                     struct error *error);

static inline double million_tokens_j(const struct candidate *run)
{
    return 1e6 * candidate_token_j(run);
}

/* The throughput of as many copies of the run as a megawatt would feed. */
static inline double megawatt_tokens_per_s(const struct candidate *run)
{
    return 1e6 / candidate_token_j(run);
}
