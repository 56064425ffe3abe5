/* Two solvers for a sequence of kernels: a Lagrangian relaxation, and a Pareto-front search. */
#pragma once

#include "plan/kernels/sequence.h"

struct pricing {
    double price_w; /* of time, at which the bound is highest */
    double bound_j;

    /* Both are cheapest at that price, one on each side of the deadline. They may be the same. */
    int *slow, *fast;
};

/* The deadline must be one that TOP_SETTING meets. */
bool pricing_find(const struct sequence *sequence, double deadline_s, struct arena *arena,
                  struct pricing *pricing, struct error *error);

static inline double cost_at_price(struct cost cost, double price_w)
{
    return cost.energy_j + price_w * cost.time_s;
}

/* The best plan so far. */
struct incumbent {
    int *settings;
    struct cost cost;
};

/* Takes `settings` if they meet the deadline on less energy. */
void incumbent_offer(struct incumbent *best, const struct sequence *sequence, double deadline_s,
                     const int *settings);

/*
 * Searches whole plans, for up to a few thousand launches. It improves on `best` where it can,
 * guided by a price on time. `*is_exact` says that no front was thinned, so no plan is better.
 */
bool fronts_search(const struct sequence *sequence, double deadline_s, double price_w,
                   struct incumbent *best, bool *is_exact, struct error *error);
