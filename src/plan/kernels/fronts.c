/*
 * A dynamic programme that keeps, for each setting, the Pareto front of ways to have got so far. A
 * way is dropped if it cannot meet the deadline, or if even the relaxation cannot finish it on less
 * energy than the best plan. A front that is still too long keeps one way for each slice of time.
 *
 * The sequence repeats, so the search is made for each setting that it could end in.
 */
#include "plan/kernels/fronts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "plan/kernels/pricing.h"

#define WORK_MAX 2e7 /* ways that are looked at, after which no new search starts */
#define TOLERANCE 1e-12

enum { ANY_SETTING = -1, NO_HISTORY = -1, LEAST_WAYS = 32, MOST_WAYS = 4096 };

/* The regions that have ended, as a list from the latest back. */
struct history_link {
    int before, end, setting;
};

struct way_point {
    struct cost cost;
    int history, setting;
};

/* Fastest first. */
struct front {
    struct way_point *ways;
    int count;
};

struct search {
    const struct sequence *sequence;
    double deadline_s, price_w;
    struct incumbent *best;
    int most_ways;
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
            j == b.count || (i < a.count && a.ways[i].cost.time_s <= b.ways[j].cost.time_s);
        struct way_point way = from_a ? a.ways[i++] : b.ways[j++];
        if (way.cost.energy_j < (1 - TOLERANCE) * least_j) {
            least_j = way.cost.energy_j;
            into->ways[into->count++] = way;
        }
    }
}

/* Leaves in `into` as many of the spare front's ways as may be kept. */
static void keep(struct search *search, struct front *into)
{
    const struct way_point *ways = search->spare.ways;
    int count = search->spare.count;

    search->work += count + 1;
    if (count <= search->most_ways) {
        memcpy(into->ways, ways, count * sizeof *ways);
        into->count = count;
        return;
    }

    double slices_per_s =
        (search->most_ways - 1) / (ways[count - 1].cost.time_s - ways[0].cost.time_s + TOLERANCE);
    search->is_exact = false;
    into->count = 0;
    for (int i = 0, open_slice = -1; i < count; i++) {
        int slice = (int)((ways[i].cost.time_s - ways[0].cost.time_s) * slices_per_s);
        if (slice > open_slice)
            into->ways[into->count++] = ways[i];
        else if (cost_at_price(ways[i].cost, search->price_w) <
                 cost_at_price(into->ways[into->count - 1].cost, search->price_w))
            into->ways[into->count - 1] = ways[i];
        open_slice = slice;
    }
}

/* Gathers the ways that change their setting before this launch. */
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
    for (struct way_point *way = all->ways; way < all->ways + all->count; way++) {
        search->links[search->link_count] =
            (struct history_link){way->history, launch, way->setting};
        way->history = search->link_count++;
        way->cost = cost_add(way->cost, switch_cost(search->sequence, 1));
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
        struct way_point way = {cost_add(spare->ways[i].cost, added), spare->ways[i].history,
                                setting};
        if (way.cost.time_s <= most_s && cost_at_price(way.cost, search->price_w) < most)
            spare->ways[kept++] = way;
    }
    spare->count = kept;
    keep(search, &search->fronts[setting]);
}

static void offer_way(const struct search *search, struct way_point way)
{
    struct history_link region = {way.history, search->sequence->count, way.setting};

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
    search->fronts[first].ways[0] = (struct way_point){.history = NO_HISTORY, .setting = first};
    for (int launch = 0; launch < sequence->count; launch++) {
        gather_changes(search, launch);
        for (int s = 0; s < sequence->settings; s++)
            extend(search, launch, s);
    }
    for (const struct front *front = search->fronts; front < search->fronts + sequence->settings;
         front++)
        if (front->count)
            offer_way(search, front->ways[front->count - 1]);
}

static bool prepare(struct search *search, struct arena *arena)
{
    const struct sequence *sequence = search->sequence;
    int count = sequence->count, ways = search->most_ways;

    search->least_s = NEW(arena, double, count + 1);
    search->rest = NEW(arena, double, (size_t)(count + 1) * sequence->settings);
    search->fronts = NEW(arena, struct front, sequence->settings);
    search->all.ways = NEW(arena, struct way_point, ways);
    search->spare.ways = NEW(arena, struct way_point, 2 * ways);
    search->links = NEW(arena, struct history_link, (size_t)count * ways);
    search->settings = NEW(arena, int, count);
    for (int s = 0; s < sequence->settings && !arena->failed; s++)
        search->fronts[s].ways = NEW(arena, struct way_point, ways);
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
                            .most_ways = (int)clamp(WORK_MAX / 4 / cells, LEAST_WAYS, MOST_WAYS),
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
