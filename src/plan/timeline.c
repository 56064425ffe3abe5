#include "plan/timeline.h"

#include <math.h>

bool timeline_create(const struct graph *graph, struct arena *arena, struct timeline *timeline,
                     struct error *error)
{
    timeline->start_s = NEW(arena, double, graph->count);
    timeline->finish_s = NEW(arena, double, graph->count);
    timeline->in_force = NEW(arena, int, graph->ranks);
    return !arena->failed || fail_memory(error);
}

/*
 * Runs one operation through each clock that is in force while it lasts, and returns its energy.
 * `in_force` names the rank's latest operation whose clock has acted.
 */
static double run_op(struct timeline *timeline, const struct pipeline *pipeline,
                     const int *core_mhz, int op, double pace)
{
    const struct graph *graph = pipeline->graph;
    const struct curve *curve = profile_curve(pipeline->profile, graph->ops[op]);
    int first = graph->first[graph->rank[op]], *in_force = &timeline->in_force[graph->rank[op]];
    double now_s = timeline->start_s[op], left = pace, energy_j = 0;

    for (;; ++*in_force) {
        bool unchanged = *in_force < first;
        double asked_s = unchanged || *in_force == op ? 0 : timeline->finish_s[*in_force];
        double change_s = *in_force == op ? INFINITY : asked_s + pipeline->switch_s;
        if (change_s <= now_s)
            continue;

        struct point point =
            unchanged ? *curve->points : curve_at_clock(curve, core_mhz[*in_force]);
        if (now_s + left * point.time_s <= change_s) {
            timeline->finish_s[op] = now_s + left * point.time_s;
            return energy_j + left * point.energy_j;
        }
        double done = (change_s - now_s) / point.time_s;
        energy_j += done * point.energy_j;
        left -= done;
        now_s = change_s;
    }
}

struct cost timeline_run(struct timeline *timeline, const struct pipeline *pipeline,
                         const int *core_mhz, const double *pace)
{
    const struct graph *graph = pipeline->graph;
    const struct profile *profile = pipeline->profile;
    double end_s = 0, busy_s = 0, energy_j = 0;

    for (int rank = 0; rank < graph->ranks; rank++)
        timeline->in_force[rank] = graph->first[rank] - 1;
    for (int i = 0; i < graph->count; i++) {
        int op = graph->order[i];
        timeline->start_s[op] = graph_ready_s(graph, op, profile->transfer_s, timeline->finish_s);
        energy_j += run_op(timeline, pipeline, core_mhz, op, pace ? pace[op] : 1);
        busy_s += timeline->finish_s[op] - timeline->start_s[op];
        end_s = greater(end_s, timeline->finish_s[op]);
    }
    end_s += profile->overhead_s;
    return (struct cost){end_s, energy_j + profile->idle_w * (graph->ranks * end_s - busy_s)};
}

int *top_clocks(const struct pipeline *pipeline, struct arena *arena)
{
    int *core_mhz = NEW(arena, int, pipeline->graph->count);

    for (int op = 0; core_mhz && op < pipeline->graph->count; op++)
        core_mhz[op] = profile_top(pipeline->profile, pipeline->graph->ops[op]).core_mhz;
    return core_mhz;
}
