/*
 * In the Lagrangian relaxation time has a price, so the cheapest plan is a shortest path. The
 * change from the last launch to the first is free here, which keeps the bound valid and the search
 * to one pass over launches and settings. The price comes from cutting planes: the next to try is
 * the one at which the plans on either side of the deadline cost the same.
 */
#include "plan/kernels/solvers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_PRICE_W 1e-9 /* at zero, a missing cost would be NAN */
#define PRICE_TOLERANCE 1e-9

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

static void find_cheapest(const struct pathfinder *finder, double change)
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
    find_cheapest(finder, cost_at_price(switch_cost(sequence, 1), price_w));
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
        if (total >= (1 - PRICE_TOLERANCE) * cost_at_price(fast, price_w))
            break;
        *(found.time_s > deadline_s ? &slow : &fast) = found;
        memcpy(found.time_s > deadline_s ? pricing->slow : pricing->fast, tried, size);
    }
    return true;
}

/*
 * The search is a dynamic programme that keeps, for each setting, the Pareto front of partial
 * plans. One is dropped if it cannot meet the deadline, or if even the relaxation cannot finish it
 * on less energy than the best plan. A front that is still too long keeps one for each slice of
 * time.
 *
 * The sequence repeats, so the search is made for each setting that it could end in.
 */

#define WORK_MAX 2e7 /* partial plans examined, after which no new search starts */
#define TOLERANCE 1e-12

enum { ANY_SETTING = -1, NO_HISTORY = -1, LEAST_PLANS = 32, MOST_PLANS = 4096 };

/* The regions that have ended, as a list from the latest back. */
struct history_link {
    int before, end, setting;
};

struct partial {
    struct cost cost;
    int history, setting;
};

/* Fastest first. */
struct front {
    struct partial *plans;
    int count;
};

struct search {
    const struct sequence *sequence;
    double deadline_s, price_w;
    struct incumbent *best;
    int most_plans;
    bool is_exact;
    double work;

    double *least_s; /* from each launch to the end */
    double *rest;    /* the relaxation's cost from each launch on, after each setting */
    struct front *fronts, all, spare;
    struct history_link *links;
    int link_count;
    int *settings;
};

void incumbent_offer(struct incumbent *best, const struct sequence *sequence, double deadline_s,
                     const int *settings)
{
    struct cost cost = sequence_cost(sequence, settings);

    if (cost.time_s > deadline_s || cost.energy_j >= best->cost.energy_j)
        return;
    best->cost = cost;
    memcpy(best->settings, settings, sequence->count * sizeof *settings);
}

static double *rest_at(const struct search *search, int launch)
{
    return &search->rest[(size_t)launch * search->sequence->settings];
}

/* Gives the bound on plans that end in `last`. */
static double find_rest(const struct search *search, int last)
{
    const struct sequence *sequence = search->sequence;
    double change = cost_at_price(switch_cost(sequence, 1), search->price_w);

    for (int s = 0; s < sequence->settings; s++)
        rest_at(search, sequence->count)[s] = last == ANY_SETTING || s == last ? 0 : INFINITY;
    for (int i = sequence->count - 1; i >= 0; i--) {
        double *rest = rest_at(search, i), least = INFINITY;
        for (int s = 0; s < sequence->settings; s++) {
            rest[s] = cost_at_price(launch_costs(sequence, i)[s], search->price_w) +
                      rest_at(search, i + 1)[s];
            least = lesser(least, rest[s]);
        }
        for (int s = 0; s < sequence->settings; s++)
            rest[s] = lesser(rest[s], least + change);
    }
    return rest_at(search, 0)[max_int(last, 0)] - search->price_w * search->deadline_s;
}

static void merge(struct front a, struct front b, struct front *into)
{
    double least_j = INFINITY;

    into->count = 0;
    for (int i = 0, j = 0; i < a.count || j < b.count;) {
        bool from_a =
            j == b.count || (i < a.count && a.plans[i].cost.time_s <= b.plans[j].cost.time_s);
        struct partial plan = from_a ? a.plans[i++] : b.plans[j++];
        if (plan.cost.energy_j < (1 - TOLERANCE) * least_j) {
            least_j = plan.cost.energy_j;
            into->plans[into->count++] = plan;
        }
    }
}

/* Leaves in `into` as many of the spare front's plans as may be kept. */
static void keep(struct search *search, struct front *into)
{
    const struct partial *plans = search->spare.plans;
    int count = search->spare.count;

    search->work += count + 1;
    if (count <= search->most_plans) {
        memcpy(into->plans, plans, count * sizeof *plans);
        into->count = count;
        return;
    }

    double slices_per_s = (search->most_plans - 1) /
                          (plans[count - 1].cost.time_s - plans[0].cost.time_s + TOLERANCE);
    search->is_exact = false;
    into->count = 0;
    for (int i = 0, open_slice = -1; i < count; i++) {
        int slice = (int)((plans[i].cost.time_s - plans[0].cost.time_s) * slices_per_s);
        if (slice > open_slice)
            into->plans[into->count++] = plans[i];
        else if (cost_at_price(plans[i].cost, search->price_w) <
                 cost_at_price(into->plans[into->count - 1].cost, search->price_w))
            into->plans[into->count - 1] = plans[i];
        open_slice = slice;
    }
}

/* Gathers the partial plans that change their setting before this launch. */
static void gather_changes(struct search *search, int launch)
{
    struct front *all = &search->all;

    all->count = 0;
    for (int s = 0; s < search->sequence->settings; s++) {
        if (search->fronts[s].count == 0)
            continue;
        merge(*all, search->fronts[s], &search->spare);
        keep(search, all);
    }
    for (struct partial *plan = all->plans; plan < all->plans + all->count; plan++) {
        search->links[search->link_count] =
            (struct history_link){plan->history, launch, plan->setting};
        plan->history = search->link_count++;
        plan->cost = cost_add(plan->cost, switch_cost(search->sequence, 1));
    }
}

static void extend(struct search *search, int launch, int setting)
{
    struct cost added = launch_costs(search->sequence, launch)[setting];
    struct front *spare = &search->spare;
    double most_s = search->deadline_s - search->least_s[launch + 1];
    double most = (1 - TOLERANCE) * search->best->cost.energy_j +
                  search->price_w * search->deadline_s - rest_at(search, launch + 1)[setting];
    int kept = 0;

    merge(search->fronts[setting], search->all, spare);
    search->work += spare->count;
    for (int i = 0; i < spare->count; i++) {
        struct partial plan = {cost_add(spare->plans[i].cost, added), spare->plans[i].history,
                               setting};
        if (plan.cost.time_s <= most_s && cost_at_price(plan.cost, search->price_w) < most)
            spare->plans[kept++] = plan;
    }
    spare->count = kept;
    keep(search, &search->fronts[setting]);
}

static void offer_plan(const struct search *search, struct partial plan)
{
    struct history_link region = {plan.history, search->sequence->count, plan.setting};

    for (int i = region.end - 1; i >= 0; i--) {
        while (region.before != NO_HISTORY && search->links[region.before].end > i)
            region = search->links[region.before];
        search->settings[i] = region.setting;
    }
    incumbent_offer(search->best, search->sequence, search->deadline_s, search->settings);
}

static void search_ending_in(struct search *search, int last)
{
    const struct sequence *sequence = search->sequence;
    int first = max_int(last, 0);

    if (find_rest(search, last) >= search->best->cost.energy_j)
        return;
    search->link_count = 0;
    for (int s = 0; s < sequence->settings; s++)
        search->fronts[s].count = s == first;
    search->fronts[first].plans[0] = (struct partial){.history = NO_HISTORY, .setting = first};
    for (int launch = 0; launch < sequence->count; launch++) {
        gather_changes(search, launch);
        for (int s = 0; s < sequence->settings; s++)
            extend(search, launch, s);
    }
    for (const struct front *front = search->fronts; front < search->fronts + sequence->settings;
         front++)
        if (front->count)
            offer_plan(search, front->plans[front->count - 1]);
}

static bool prepare(struct search *search, struct arena *arena)
{
    const struct sequence *sequence = search->sequence;
    int count = sequence->count, plans = search->most_plans;

    search->least_s = NEW(arena, double, count + 1);
    search->rest = NEW(arena, double, (size_t)(count + 1) * sequence->settings);
    search->fronts = NEW(arena, struct front, sequence->settings);
    search->all.plans = NEW(arena, struct partial, plans);
    search->spare.plans = NEW(arena, struct partial, 2 * plans);
    search->links = NEW(arena, struct history_link, (size_t)count * plans);
    search->settings = NEW(arena, int, count);
    for (int s = 0; s < sequence->settings && !arena->failed; s++)
        search->fronts[s].plans = NEW(arena, struct partial, plans);
    for (int i = count - 1; i >= 0 && !arena->failed; i--) {
        double least_s = INFINITY;
        for (int s = 0; s < sequence->settings; s++)
            least_s = lesser(least_s, launch_costs(sequence, i)[s].time_s);
        search->least_s[i] = search->least_s[i + 1] + least_s;
    }
    return !arena->failed;
}

struct ending {
    double bound_j;
    int setting;
};

static int by_bound(const void *a, const void *b)
{
    const struct ending *x = a, *y = b;

    return x->bound_j == y->bound_j ? COMPARE(x->setting, y->setting)
                                    : COMPARE(x->bound_j, y->bound_j);
}

bool fronts_search(const struct sequence *sequence, double deadline_s, double price_w,
                   struct incumbent *best, bool *is_exact, struct error *error)
{
    SCRATCH(arena);
    double cells = (double)sequence->count * sequence->settings;
    struct search search = {.sequence = sequence,
                            .deadline_s = deadline_s,
                            .price_w = price_w,
                            .best = best,
                            .most_plans = (int)clamp(WORK_MAX / 4 / cells, LEAST_PLANS, MOST_PLANS),
                            .is_exact = true};
    struct ending endings[CLOCK_PAIRS_MAX];
    int count = sequence->switch_s > 0 ? sequence->settings : 1;

    if (!prepare(&search, &arena))
        return fail_memory(error);
    for (int i = 0; i < count; i++) {
        int setting = sequence->switch_s > 0 ? i : ANY_SETTING;
        endings[i] = (struct ending){find_rest(&search, setting), setting};
    }
    qsort(endings, count, sizeof *endings, by_bound);
    for (int i = 0; i < count && endings[i].bound_j < best->cost.energy_j; i++) {
        if (search.work < WORK_MAX)
            search_ending_in(&search, endings[i].setting);
        else
            search.is_exact = false;
    }
    *is_exact = search.is_exact;
    return true;
}
