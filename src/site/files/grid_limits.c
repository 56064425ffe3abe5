/*
 * The claims' starts and ends cut time into slots. Strongest first, each claim takes those of its
 * slots that are still free. A taken slot points onward, and paths are halved as they are followed,
 * so the work is O(n log n) however deeply the claims overlap.
 */
#include "site/files/grid_limits.h"

#include <stdlib.h>
#include <string.h>

#include "base/stats.h"

/* From one edge to the next. The last is never taken. */
struct slot {
    const struct claim *winner;
    int skip; /* to a later slot that may be free; 0 if this one is */
};

bool claims_add(struct claims *claims, struct claim claim, struct error *error)
{
    if (claim.end_s <= claim.start_s)
        return true;
    if (claims->count == CLAIMS_MAX)
        return refuse(error,
                      "there are more than %d limits (leave out the past and the far future)",
                      CLAIMS_MAX);

    struct claim *items =
        arena_grow(claims->arena, claims->items, claims->count, &claims->capacity, sizeof *items);
    if (!items)
        return fail_memory(error);
    claims->items = items;
    claims->items[claims->count++] = claim;
    return true;
}

static int strongest_first(const void *a, const void *b)
{
    const struct claim *x = a, *y = b;

    return x->priority != y->priority ? COMPARE(x->priority, y->priority)
                                      : COMPARE(x->limit_w, y->limit_w);
}

/* Returns how many different edges there are. */
static int list_edges(const struct claims *claims, double *edges_s)
{
    int count = 0;

    for (int i = 0; i < claims->count; i++) {
        edges_s[i] = claims->items[i].start_s;
        edges_s[claims->count + i] = claims->items[i].end_s;
    }
    sort_rising(edges_s, 2 * claims->count);
    for (int i = 0; i < 2 * claims->count; i++)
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

bool claims_settle(struct claims *claims, struct arena *arena, struct curtailments *curtailments,
                   struct error *error)
{
    SCRATCH(scratch);
    double *edges_s = NEW(&scratch, double, 2 * claims->count);
    struct slot *slots = NEW(&scratch, struct slot, 2 * claims->count);

    *curtailments = (struct curtailments){0};
    curtailments->items = NEW(arena, struct curtailment, 2 * claims->count);
    if (scratch.failed || arena->failed)
        return fail_memory(error);
    if (claims->count == 0)
        return true;

    int edges = list_edges(claims, edges_s);
    qsort(claims->items, (size_t)claims->count, sizeof *claims->items, strongest_first);
    for (int i = 0; i < claims->count; i++) {
        const struct claim *claim = &claims->items[i];
        int at = find_edge(edges_s, edges, claim->start_s);

        for (at = find_free(slots, at); edges_s[at] < claim->end_s; at = find_free(slots, at))
            slots[at] = (struct slot){claim, 1};
    }
    for (int at = 0; at + 1 < edges; at++)
        if (slots[at].winner)
            append(curtailments,
                   (struct curtailment){edges_s[at], edges_s[at + 1], slots[at].winner->limit_w});
    return true;
}
