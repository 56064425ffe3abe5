/* A search over whole plans, for sequences of up to a few thousand launches. */
#pragma once

#include "plan/kernels/sequence.h"

/* The best plan so far. */
struct incumbent {
    int *settings;
    struct cost cost;
};

/* Takes `settings` if they meet the deadline on less energy. */
void incumbent_offer(struct incumbent *best, const struct sequence *sequence, double deadline_s,
                     const int *settings);

/*
 * Improves on `best` where it can, guided by a price on time. `*is_exact` says that it had no need
 * to cut corners, so that no plan is better.
 */
bool fronts_search(const struct sequence *sequence, double deadline_s, double price_w,
                   struct incumbent *best, bool *is_exact, struct error *error);
