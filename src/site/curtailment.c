/*
 * To resolve overlapping limits, their starts and ends cut time into slots. In order of precedence,
 * each limit takes those of its slots that are still free. A taken slot points onward, and paths
 * are halved as they are followed, so the work is O(n log n) however deeply the limits overlap.
 */
#include "site/curtailment.h"

#include <math.h>
#include <stdlib.h>

#include "base/stats.h"

#define LEAD_S 3      /* the time for limits to be set, and for readings to show it */
#define SETTING_S 0.5 /* the first alone */

int curtailments_find(const struct curtailments *curtailments, double at_s)
{
    int low = 0, high = curtailments->count;

    while (low < high) {
        int middle = (low + high) / 2;
        if (curtailments->items[middle].end_s <= at_s)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct curtailment *curtailment_at(const struct curtailments *curtailments, double at_s)
{
    int i = curtailments_find(curtailments, at_s);

    return i < curtailments->count && curtailments->items[i].start_s <= at_s
               ? &curtailments->items[i]
               : NULL;
}

static double ramp_over_w(const struct target_ramp *ramp, double seconds)
{
    return seconds > 0 ? seconds * ramp->ramp_w_per_s : 0;
}

/*
 * The highest target that can ramp down to each later curtailment, and up from each earlier one,
 * and that can be held from now until `until_s`.
 */
static double find_envelope_w(const struct target_ramp *ramp, double until_s, double lead_s)
{
    const struct curtailments *all = ramp->curtailments;
    double envelope_w = ramp->budget_w, reach_s = ramp->budget_w / ramp->ramp_w_per_s;

    for (int i = curtailments_find(all, ramp->at_s - reach_s);
         i < all->count && all->items[i].start_s - lead_s <= until_s + reach_s; i++) {
        const struct curtailment *item = &all->items[i];
        double away_s = greater(item->start_s - lead_s - until_s, ramp->at_s - item->end_s);

        envelope_w = lesser(envelope_w, item->limit_w + ramp_over_w(ramp, away_s));
    }
    return envelope_w;
}

double target_ramp_step(struct target_ramp *ramp, const struct curtailments *curtailments,
                        double now_s)
{
    double step_w = ramp->at_s == 0 || isinf(ramp->ramp_w_per_s)
                        ? INFINITY
                        : ramp_over_w(ramp, now_s - ramp->at_s);

    ramp->at_s = now_s;
    ramp->curtailments = curtailments;
    ramp->target_w = clamp(find_envelope_w(ramp, now_s, ramp->awaits_pauses ? SETTING_S : LEAD_S),
                           ramp->target_w - step_w, ramp->target_w + step_w);
    return ramp->target_w;
}

double target_ramp_lowest_w(const struct target_ramp *ramp, double ahead_s)
{
    return clamp(find_envelope_w(ramp, ramp->at_s + ahead_s, LEAD_S),
                 ramp->target_w - ramp_over_w(ramp, ahead_s), ramp->target_w);
}

/* From one edge to the next. The last is never taken. */
struct slot {
    const struct grid_limit *winner;
    int skip; /* to a later slot that may be free; 0 if this one is */
};

bool grid_limits_add(struct grid_limits *limits, struct grid_limit limit, struct error *error)
{
    if (limit.end_s <= limit.start_s)
        return true;
    if (limits->count == GRID_LIMITS_MAX)
        return refuse(error,
                      "there are more than %d limits (leave out the past and the far future)",
                      GRID_LIMITS_MAX);

    struct grid_limit *items =
        arena_grow(limits->arena, limits->items, limits->count, &limits->capacity, sizeof *items);
    if (!items)
        return fail_memory(error);
    limits->items = items;
    limits->items[limits->count++] = limit;
    return true;
}

static int by_precedence(const void *a, const void *b)
{
    const struct grid_limit *x = a, *y = b;

    if (x->is_default != y->is_default)
        return COMPARE(x->is_default, y->is_default);
    return x->priority != y->priority ? COMPARE(x->priority, y->priority)
                                      : COMPARE(x->limit_w, y->limit_w);
}

/* Returns how many different edges there are. */
static int list_edges(const struct grid_limits *limits, double *edges_s)
{
    int count = 0;

    for (int i = 0; i < limits->count; i++) {
        edges_s[i] = limits->items[i].start_s;
        edges_s[limits->count + i] = limits->items[i].end_s;
    }
    sort_ascending(edges_s, 2 * limits->count);
    for (int i = 0; i < 2 * limits->count; i++)
        if (count == 0 || edges_s[i] > edges_s[count - 1])
            edges_s[count++] = edges_s[i];
    return count;
}

static int find_edge(const double *edges_s, int count, double at_s)
{
    int low = 0, high = count - 1;

    while (low < high) {
        int middle = (low + high) / 2;
        if (edges_s[middle] < at_s)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int find_free(struct slot *slots, int at)
{
    for (; slots[at].skip; at += slots[at].skip)
        slots[at].skip += slots[at + slots[at].skip].skip;
    return at;
}

static void append(struct curtailments *curtailments, struct curtailment next)
{
    struct curtailment *last = &curtailments->items[max_int(curtailments->count - 1, 0)];

    if (curtailments->count > 0 && last->end_s == next.start_s && last->limit_w == next.limit_w)
        last->end_s = next.end_s;
    else
        curtailments->items[curtailments->count++] = next;
}

bool grid_limits_resolve(struct grid_limits *limits, struct arena *arena,
                         struct curtailments *curtailments, struct error *error)
{
    SCRATCH(scratch);
    double *edges_s = NEW(&scratch, double, 2 * limits->count);
    struct slot *slots = NEW(&scratch, struct slot, 2 * limits->count);

    *curtailments = (struct curtailments){0};
    curtailments->items = NEW(arena, struct curtailment, 2 * limits->count);
    if (scratch.failed || arena->failed)
        return fail_memory(error);
    if (limits->count == 0)
        return true;

    int edges = list_edges(limits, edges_s);
    qsort(limits->items, (size_t)limits->count, sizeof *limits->items, by_precedence);
    for (int i = 0; i < limits->count; i++) {
        const struct grid_limit *limit = &limits->items[i];
        int at = find_edge(edges_s, edges, limit->start_s);

        for (at = find_free(slots, at); edges_s[at] < limit->end_s; at = find_free(slots, at))
            slots[at] = (struct slot){limit, 1};
    }
    for (int at = 0; at + 1 < edges; at++)
        if (slots[at].winner)
            append(curtailments,
                   (struct curtailment){edges_s[at], edges_s[at + 1], slots[at].winner->limit_w});
    return true;
}

/* The limit from `at_s` until it next changes, or INFINITY. `next` is where the search resumes. */
static struct curtailment stretch_from(const struct curtailments *all, int *next, double at_s)
{
    while (*next < all->count && all->items[*next].end_s <= at_s)
        ++*next;
    if (*next == all->count)
        return (struct curtailment){at_s, INFINITY, INFINITY};

    struct curtailment item = all->items[*next];
    return item.start_s <= at_s ? item : (struct curtailment){at_s, item.start_s, INFINITY};
}

bool curtailments_lower(const struct curtailments *first, const struct curtailments *second,
                        struct arena *arena, struct lower_limits *lower, struct error *error)
{
    int in_first = 0, in_second = 0;
    double at_s = -INFINITY;

    *lower = (struct lower_limits){0};
    lower->limits.items = NEW(arena, struct curtailment, 2 * (first->count + second->count));
    if (arena->failed)
        return fail_memory(error);
    while (at_s < INFINITY) {
        struct curtailment a = stretch_from(first, &in_first, at_s);
        struct curtailment b = stretch_from(second, &in_second, at_s);
        struct curtailment both = {at_s, lesser(a.end_s, b.end_s), lesser(a.limit_w, b.limit_w)};

        if (isfinite(both.limit_w))
            append(&lower->limits, both);
        if (a.limit_w != b.limit_w)
            *(a.limit_w < b.limit_w ? &lower->first_until_s : &lower->second_until_s) = both.end_s;
        at_s = both.end_s;
    }
    return true;
}
