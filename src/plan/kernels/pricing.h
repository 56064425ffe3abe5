/* The Lagrangian relaxation: with a price on time, the cheapest plan is a shortest path. */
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
