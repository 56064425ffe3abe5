/*
 * The change from the last launch to the first is free here, which keeps the bound valid and a
 * path's search at one pass over launches and settings. The price comes from cutting planes: the
 * next to try is the one at which the plans on either side of the deadline cost the same.
 */
#include "plan/kernels/pricing.h"

#include <math.h>
#include <string.h>

#define LEAST_PRICE_W 1e-9 /* at zero, a missing cost would be NAN */
#define TOLERANCE 1e-9

enum { ROUNDS_MAX = 64 };

struct region_end {
    int setting, start;
};

struct pathfinder {
    const struct sequence *sequence;
    double *prices;          /* of each kernel at each setting */
    struct region_end *best; /* after each launch, the last region of the cheapest path */
};

static void set_prices(const struct pathfinder *finder, double price_w)
{
    const struct sequence *sequence = finder->sequence;
    double *price = finder->prices;

    for (int kernel = 0; kernel < sequence->table->kernels; kernel++)
        for (int s = 0; s < sequence->settings; s++)
            *price++ = cost_at_price(kernel_costs(sequence->table, kernel)[s], price_w);
}

static void search(const struct pathfinder *finder, double change)
{
    const struct sequence *sequence = finder->sequence;
    int count = sequence->settings, starts[CLOCK_PAIRS_MAX] = {0};
    double totals[CLOCK_PAIRS_MAX] = {0}, least = 0;

    for (int i = 0; i < sequence->count; i++) {
        const double *prices = &finder->prices[(size_t)sequence->kernels[i] * count];
        double changed = least + change;
        int best = 0;

        least = INFINITY;
        for (int s = 0; s < count; s++) {
            starts[s] = changed < totals[s] ? i : starts[s];
            totals[s] = lesser(changed, totals[s]) + prices[s];
            if (totals[s] < least) {
                least = totals[s];
                best = s;
            }
        }
        finder->best[i] = (struct region_end){best, starts[best]};
    }
}

static struct cost find_path(const struct pathfinder *finder, double price_w, int *settings)
{
    const struct sequence *sequence = finder->sequence;
    int last = sequence->count - 1;

    set_prices(finder, price_w);
    search(finder, cost_at_price(switch_cost(sequence, 1), price_w));
    for (int i = last; i >= 0;)
        for (struct region_end region = finder->best[i]; i >= region.start; i--)
            settings[i] = region.setting;
    return cost_add(sequence_cost(sequence, settings),
                    switch_cost(sequence, -(settings[0] != settings[last])));
}

bool pricing_find(const struct sequence *sequence, double deadline_s, struct arena *arena,
                  struct pricing *pricing, struct error *error)
{
    SCRATCH(scratch);
    struct pathfinder finder = {
        sequence, NEW(&scratch, double, (size_t)sequence->table->kernels * sequence->settings),
        NEW(&scratch, struct region_end, sequence->count)};
    int *tried = NEW(&scratch, int, sequence->count);
    size_t size = sequence->count * sizeof *tried;

    *pricing = (struct pricing){.price_w = LEAST_PRICE_W,
                                .slow = NEW(arena, int, sequence->count),
                                .fast = NEW(arena, int, sequence->count)};
    if (scratch.failed || arena->failed)
        return fail_memory(error);

    struct cost slow = find_path(&finder, LEAST_PRICE_W, pricing->slow);
    struct cost fast = sequence_cost_at(sequence, TOP_SETTING);
    pricing->bound_j = cost_at_price(slow, LEAST_PRICE_W) - LEAST_PRICE_W * deadline_s;
    if (slow.time_s <= deadline_s)
        memcpy(pricing->fast, pricing->slow, size);

    for (int round = 0; round < ROUNDS_MAX && slow.time_s > deadline_s; round++) {
        double price_w =
            greater((fast.energy_j - slow.energy_j) / (slow.time_s - fast.time_s), LEAST_PRICE_W);
        struct cost found = find_path(&finder, price_w, tried);
        double total = cost_at_price(found, price_w);

        if (total - price_w * deadline_s >= pricing->bound_j) {
            pricing->bound_j = total - price_w * deadline_s;
            pricing->price_w = price_w;
        }
        if (total >= (1 - TOLERANCE) * cost_at_price(fast, price_w))
            break;
        *(found.time_s > deadline_s ? &slow : &fast) = found;
        memcpy(found.time_s > deadline_s ? pricing->slow : pricing->fast, tried, size);
    }
    return true;
}
