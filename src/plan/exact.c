/*
 * Branch and bound, over the operations in the order that they run. At the relaxation's price of
 * time, each point on a menu costs some excess over the menu's cheapest. A plan lies above the
 * relaxation by at least the sum of its points' excesses, so a branch ends where they fill the gap.
 */
#include "plan/exact.h"

#include <math.h>

enum { STEPS_MAX = 200000 };

#define ROUNDING_J 1e-5 /* of the relaxation's integers */

/* One operation, and the sums up to and including it. */
struct level {
    const struct curve *menu;
    double price_w, cheapest_j;
    int choice;
    double excess_j, energy_j, end_s;
};

struct tree {
    const struct graph *graph;
    double transfer_s;
    struct level levels[1 + EXACT_OPS_MAX]; /* the first is empty */
    double due_s[EXACT_OPS_MAX], finish_s[EXACT_OPS_MAX];
};

static double priced_j(const struct level *level, int choice)
{
    const struct point *point = &level->menu->points[choice];

    return point->energy_j + level->price_w * point->time_s;
}

static void plant(struct tree *tree, const struct relaxation *relaxation, double limit_s)
{
    const struct graph *graph = tree->graph;
    double fastest_s[EXACT_OPS_MAX];

    for (int i = 0; i < graph->count; i++) {
        int op = graph->order[i];
        struct level *level = &tree->levels[1 + i];

        *level = (struct level){profile_curve(&relaxation->menus, graph->ops[op]),
                                relaxation_price_w(relaxation, op), INFINITY, .choice = -1};
        for (int choice = 0; choice < level->menu->count; choice++)
            level->cheapest_j = lesser(level->cheapest_j, priced_j(level, choice));
        fastest_s[op] = level->menu->points[0].time_s;
    }
    graph_run_late(graph, fastest_s, tree->transfer_s, limit_s, tree->due_s);
}

/* Moves a level on to its next choice that is on time and within the gap, or else to -1. */
static bool advance(struct tree *tree, int depth, double gap_j)
{
    struct level *level = &tree->levels[depth], *above = level - 1;
    int op = tree->graph->order[depth - 1];
    double start_s = graph_ready_s(tree->graph, op, tree->transfer_s, tree->finish_s);

    while (++level->choice < level->menu->count) {
        const struct point *point = &level->menu->points[level->choice];

        tree->finish_s[op] = start_s + point->time_s;
        if (tree->finish_s[op] > tree->due_s[op])
            break;
        level->excess_j = above->excess_j + priced_j(level, level->choice) - level->cheapest_j;
        level->energy_j = above->energy_j + point->energy_j;
        level->end_s = greater(above->end_s, tree->finish_s[op]);
        if (level->excess_j < gap_j + ROUNDING_J)
            return true;
    }
    level->choice = -1;
    return false;
}

static void read_clocks(const struct tree *tree, int *core_mhz)
{
    for (int i = 0; i < tree->graph->count; i++) {
        const struct level *level = &tree->levels[1 + i];
        core_mhz[tree->graph->order[i]] = level->menu->points[level->choice].core_mhz;
    }
}

bool search_exactly(struct relaxation *relaxation, double limit_s, double gap_j, int *core_mhz)
{
    struct tree tree = {.graph = relaxation->graph, .transfer_s = relaxation->menus.transfer_s};
    const struct level *leaf = &tree.levels[tree.graph->count];
    double bound_j = relaxation_solve(relaxation, limit_s);
    bool found = false;

    plant(&tree, relaxation, limit_s * (1 + RELAXATION_TOLERANCE));
    for (int depth = 1, steps = 0; depth > 0 && steps < STEPS_MAX; steps++) {
        if (!advance(&tree, depth, gap_j)) {
            depth--;
        } else if (depth < tree.graph->count) {
            depth++;
        } else {
            double above_j = leaf->energy_j + relaxation->time_price_w * leaf->end_s - bound_j;
            if (above_j < gap_j) {
                gap_j = above_j;
                found = true;
                read_clocks(&tree, core_mhz);
            }
        }
    }
    return found;
}
