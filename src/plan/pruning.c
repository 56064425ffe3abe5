#include "plan/pruning.h"

#include <string.h>

void try_single_clocks(struct judge *judge)
{
    const struct graph *graph = judge->pipeline->graph;
    const struct curve *curve = profile_curve(judge->pipeline->profile, graph->ops[0]);

    for (int i = 0; i < curve->count; i++) {
        hold_one_clock(judge->pipeline, curve->points[i].core_mhz, judge->trial);
        judge_accepts(judge);
    }
}

/* Tries the best plan with the operations from `first` to `last` at the clock of `neighbour`. */
static bool try_merging(struct judge *judge, int first, int last, int neighbour)
{
    const struct graph *graph = judge->pipeline->graph;
    const int *core_mhz = judge->best->core_mhz;

    memcpy(judge->trial, core_mhz, (size_t)graph->count * sizeof *core_mhz);
    for (int op = first; op <= last; op++) {
        const struct curve *curve = profile_curve(judge->pipeline->profile, graph->ops[op]);

        if (!curve_has_clock(curve, core_mhz[neighbour]))
            return false;
        judge->trial[op] = core_mhz[neighbour];
    }
    return judge_accepts(judge);
}

static bool sweep(struct judge *judge, long work_limit)
{
    const struct graph *graph = judge->pipeline->graph;
    const int *core_mhz = judge->best->core_mhz;
    bool merged = false;

    for (int first = 0, last = 0; first < graph->count && judge->work < work_limit;
         first = ++last) {
        while (!graph_is_last(graph, last) && core_mhz[last + 1] == core_mhz[first])
            last++;
        if ((graph_previous(graph, first) >= 0 && try_merging(judge, first, last, first - 1)) ||
            (!graph_is_last(graph, last) && try_merging(judge, first, last, last + 1)))
            merged = true;
    }
    return merged;
}

void drop_changes(struct judge *judge, long most_work)
{
    long work_limit = judge->work + most_work;

    while (sweep(judge, work_limit)) {
    }
}
