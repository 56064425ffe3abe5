/*
 * A linear programme with one constraint, whose answer lies on the upper hull of rate against risk.
 * It is found by walking that hull from its safe end.
 */
#include "policy/budget/blend.h"

#include <math.h>

/* Of settings that never break the budget the fastest is best; of those that do, the lowest. */
static bool is_safer(const struct prospect *a, const struct prospect *b)
{
    if (a->risk != b->risk)
        return a->risk < b->risk;
    return a->risk == 0 ? a->rate > b->rate : a->power_w < b->power_w;
}

static int find_safest(const struct prospect *prospects, int count)
{
    int safest = -1;

    for (int i = 0; i < count; i++)
        if (!isnan(prospects[i].rate) &&
            (safest < 0 || is_safer(&prospects[i], &prospects[safest])))
            safest = i;
    return safest;
}

/* A share of violations that buys less than the same share of tokens is better saved. */
static struct blend find_edge(const struct prospect *prospects, int count, int from)
{
    struct blend edge = {from, from, 0, prospects[from].rate};

    for (int i = 0; i < count; i++) {
        double added = prospects[i].risk - prospects[from].risk;
        if (added > 0 && prospects[i].rate - prospects[from].rate > edge.price * added)
            edge = (struct blend){from, i, 0, (prospects[i].rate - prospects[from].rate) / added};
    }
    return edge;
}

struct blend blend_find(const struct prospect *prospects, int count, double risk)
{
    struct blend edge = find_edge(prospects, count, find_safest(prospects, count));

    while (edge.bold != edge.safe && prospects[edge.bold].risk <= risk)
        edge = find_edge(prospects, count, edge.bold);

    double spare = risk - prospects[edge.safe].risk;
    if (edge.bold != edge.safe && spare > 0)
        edge.bold_share = spare / (prospects[edge.bold].risk - prospects[edge.safe].risk);
    else
        edge.bold = edge.safe;
    return edge;
}
