#include "policy/energy/clock_plan.h"

double arrival_of(const struct graph *graph, const double *finish_s)
{
    double arrival_s = 0;

    for (int op = 0; op < graph->count; op++)
        if (graph->ops[op].pass != OPTIMIZER)
            arrival_s = greater(arrival_s, finish_s[op]);
    return arrival_s;
}

bool clock_plan_lay(const struct pipeline *pipeline, const int *core_mhz, struct arena *arena,
                    struct clock_plan *clock_plan, struct error *error)
{
    SCRATCH(scratch);
    const struct graph *graph = pipeline->graph;
    int *locked_mhz = NEW(arena, int, graph->count);
    double *handovers_s = NEW(arena, double, graph->count);
    double *op_s = NEW(arena, double, graph->count);
    double *busy_s = NEW(arena, double, graph->ranks);
    struct timeline timeline;

    if (arena->failed)
        return fail_memory(error);
    if (!timeline_create(graph, &scratch, &timeline, error))
        return false;

    struct cost cost = timeline_run(&timeline, pipeline, core_mhz, NULL);
    for (int op = 0; op < graph->count; op++) {
        bool top = core_mhz[op] == profile_top(pipeline->profile, graph->ops[op]).core_mhz;
        locked_mhz[op] = top ? 0 : core_mhz[op];
        handovers_s[op] = handover_s(pipeline, core_mhz, op);
        op_s[op] = greater(timeline.finish_s[op] - timeline.start_s[op], 1e-9);
        busy_s[graph->rank[op]] += op_s[op];
    }
    *clock_plan = (struct clock_plan){
        {0, locked_mhz, handovers_s}, cost, arrival_of(graph, timeline.finish_s), op_s, busy_s};
    return true;
}

/* No work slows by more than its clock does, so doubt ends there. */
static void add_doubt(struct curve *curve, double doubt)
{
    const struct point *top = curve->points;

    for (struct point *point = curve->points + 1; point < top + curve->count; point++) {
        double most_s = greater(point->time_s, top->time_s * top->core_mhz / point->core_mhz);
        point->time_s = lesser(point->time_s + doubt * top->time_s, most_s);
    }
}

bool plan_cautiously(const struct pipeline *pipeline, struct caution caution, double slowdown,
                     bool held, struct arena *arena, struct plan *plan, struct error *error)
{
    SCRATCH(scratch);
    struct pipeline cautious = *pipeline;
    struct profile profile;
    struct cost baseline;

    cautious.profile = &profile;
    if (!profile_stretch(pipeline->profile, caution.stretch, &scratch, &profile, error))
        return false;
    for (int stage = 0; stage < profile.stages; stage++)
        for (int pass = 0; pass < PASS_COUNT; pass++)
            if (profile.curves[stage][pass].count)
                add_doubt(&profile.curves[stage][pass], caution.doubt);
    return plan_baseline(&cautious, &baseline, error) &&
           plan_pipeline(&cautious,
                         (struct goal){baseline.time_s * (1 + slowdown), held, caution.jitter},
                         arena, plan, error);
}
