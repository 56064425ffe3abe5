/*
 * Takes one rank at a time. Within its windows, the best clocks for the whole chain of operations
 * follow from a dynamic programme over (finish, energy) labels.
 */
#include "plan/polish.h"

#include <math.h>

#include "plan/op_windows.h"

enum {
    ROUNDS = 2,
    REACH = 3,  /* menu points tried on each side of an operation's present one */
    LABELS = 24 /* kept for each operation, spread over its finish times */
};

struct label {
    double finish_s, energy_j;
    int parent, choice;
};

struct search {
    const struct graph *graph;
    const struct profile *menus;
    int *choice; /* each operation's place on its menu */
    struct op_windows windows;
    struct label (*labels)[LABELS]; /* for each operation of one rank */
};

static const struct curve *menu_of(const struct search *search, int op)
{
    return profile_curve(search->menus, search->graph->ops[op]);
}

static void choose(struct search *search, int op, int choice)
{
    search->choice[op] = choice;
    search->windows.op_s[op] = menu_of(search, op)->points[choice].time_s;
}

static int fastest_in_reach(const struct search *search, int op)
{
    return max_int(search->choice[op] - REACH, 0);
}

/* Each operation must also leave time for the rank's next one. */
static void tighten_dues(struct search *search, int first, int end)
{
    double *due_s = search->windows.due_s;

    for (int op = end - 1; op > first; op--) {
        double least_s = menu_of(search, op)->points[fastest_in_reach(search, op)].time_s;
        due_s[op - 1] = lesser(due_s[op - 1], due_s[op] - least_s);
    }
}

/* Labels every way to run `op` after one of `parents`. Returns how many are worth keeping. */
static int extend(const struct search *search, int op, const struct label *parents, int count,
                  struct label *labels)
{
    const struct curve *menu = menu_of(search, op);
    int fastest = fastest_in_reach(search, op), kept = 0;
    int slowest = min_int(search->choice[op] + REACH, menu->count - 1);
    double ready_s = search->windows.ready_s[op], due_s = search->windows.due_s[op] * (1 + 1e-14);
    double low_s = greater(ready_s, parents[0].finish_s) + menu->points[fastest].time_s;
    double high_s = greater(ready_s, parents[count - 1].finish_s) + menu->points[slowest].time_s;
    double bins_per_s = (LABELS - 1) / greater(lesser(high_s, due_s) - low_s, 1e-12);

    for (int bin = 0; bin < LABELS; bin++)
        labels[bin].energy_j = INFINITY;
    for (int parent = 0; parent < count; parent++) {
        double start_s = greater(ready_s, parents[parent].finish_s);
        for (int choice = fastest; choice <= slowest; choice++) {
            struct label label = {start_s + menu->points[choice].time_s,
                                  parents[parent].energy_j + menu->points[choice].energy_j, parent,
                                  choice};
            if (label.finish_s > due_s)
                break;
            struct label *bin = &labels[(int)((label.finish_s - low_s) * bins_per_s)];
            if (label.energy_j < bin->energy_j)
                *bin = label;
        }
    }
    for (int bin = 0; bin < LABELS; bin++)
        if (labels[bin].energy_j < (kept ? labels[kept - 1].energy_j : INFINITY))
            labels[kept++] = labels[bin];
    return kept;
}

static void improve_rank(struct search *search, int rank)
{
    static const struct label origin;
    int first = search->graph->first[rank], end = search->graph->first[rank + 1], count = 1;
    const struct label *parents = &origin;
    double energy_j = 0;

    tighten_dues(search, first, end);
    for (int op = first; op < end && count > 0; op++) {
        energy_j += menu_of(search, op)->points[search->choice[op]].energy_j;
        count = extend(search, op, parents, count, search->labels[op - first]);
        parents = search->labels[op - first];
    }
    if (count == 0 || parents[count - 1].energy_j >= energy_j)
        return;
    for (int op = end - 1, at = count - 1; op >= first; op--) {
        const struct label *label = &search->labels[op - first][at];
        choose(search, op, label->choice);
        at = label->parent;
    }
}

bool polish(const struct graph *graph, const struct profile *menus, double limit_s, int *choice,
            struct error *error)
{
    SCRATCH(scratch);
    struct search search = {
        .graph = graph,
        .menus = menus,
        .labels = arena_alloc(&scratch, (size_t)graph_longest_rank(graph), sizeof *search.labels),
    };
    if (!op_windows_create(graph, menus->transfer_s, limit_s, &scratch, &search.windows, error))
        return false;

    search.choice = choice;
    for (int op = 0; op < graph->count; op++)
        choose(&search, op, choice[op]);
    for (int round = 0; round < ROUNDS; round++)
        for (int rank = 0; rank < graph->ranks; rank++) {
            op_windows_open(&search.windows, rank, round % 2 ? PIN_EARLY : PIN_LATE);
            improve_rank(&search, rank);
        }
    return true;
}
