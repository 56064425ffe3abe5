#include "policy/energy/clock_plan.h"

double arrival_of(const struct graph *graph, const double *finish_s)
{
    double arrival_s = 0;

    for (int op = 0; op < graph->count; op++)
        if (graph->ops[op].pass != OPTIMIZER)
            arrival_s = greater(arrival_s, finish_s[op]);
    return arrival_s;
}

bool clock_plan_make(const struct pipeline *pipeline, const int *core_mhz, struct arena *arena,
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
    *clock_plan = (struct clock_plan){{.core_mhz = locked_mhz, .handover_s = handovers_s},
                                      cost,
                                      arrival_of(graph, timeline.finish_s),
                                      op_s,
                                      busy_s};
    return true;
}

/* No work slows by more than its clock does, so that is the most that is added. */
static void add_doubt(struct curve *curve, struct caution caution)
{
    const struct point *top = curve->points;

    for (struct point *point = curve->points + 1; point < top + curve->count; point++) {
        double bound = (double)top->core_mhz / point->core_mhz;
        double doubt_s = greater(caution.doubt * (bound - 1) - caution.spare, 0) * top->time_s;

        point->time_s =
            lesser(point->time_s + doubt_s, greater(point->time_s, bound * top->time_s));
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
    FOR_CURVES(&profile, curve)
        if (curve->count)
            add_doubt(curve, caution);
    return plan_baseline(&cautious, &baseline, error) &&
           plan_pipeline(&cautious,
                         (struct goal){baseline.time_s * (1 + slowdown), held, caution.jitter},
                         arena, plan, error);
}

static double power_of(struct point point)
{
    return point.energy_j / point.time_s;
}

struct power_range profile_power_range(const struct profile *profile)
{
    struct power_range range = {0};

    FOR_CURVES(profile, curve)
        if (curve->count) {
            range.lowest_w = greater(range.lowest_w, power_of(curve->points[curve->count - 1]));
            range.top_w = greater(range.top_w, power_of(curve->points[0]));
        }
    return range;
}

bool profile_under_limit(const struct profile *profile, double limit_w, struct arena *arena,
                         struct profile *capped, struct error *error)
{
    if (!profile_copy(profile, arena, capped, error))
        return false;
    FOR_CURVES(capped, curve)
        for (; curve->count > 1 && power_of(curve->points[0]) > limit_w; curve->count--)
            curve->points++;
    return true;
}

/* The GPU changes between those clocks by itself, so there is no switch time. */
bool predict_under_limit(const struct pipeline *pipeline, double limit_w, struct cost *cost,
                         struct error *error)
{
    SCRATCH(scratch);
    struct profile profile;
    struct pipeline capped = {.graph = pipeline->graph, .profile = &profile};

    return profile_under_limit(pipeline->profile, limit_w, &scratch, &profile, error) &&
           plan_baseline(&capped, cost, error);
}

enum { LEAST_MEASURED = 3 };

#define EXTRA_SLOWDOWN 0.012 /* beyond what is allowed: room for one more clock step */
#define MOST_SHARE 0.7       /* the guard watches the other steps */

bool dither_open(struct dither *dither, const struct pipeline *pipeline, const struct plan *plan,
                 double allowed, int *last_order, struct arena *arena, struct error *error)
{
    struct goal goal = {.deadline_s = plan->baseline.time_s * (1 + allowed + EXTRA_SLOWDOWN)};
    struct clock_plan clock_plan;
    struct plan slower;

    *dither = (struct dither){0};
    if (!plan_pipeline(pipeline, goal, arena, &slower, error) ||
        !clock_plan_make(pipeline, slower.core_mhz, arena, &clock_plan, error))
        return false;
    if (clock_plan.cost.energy_j < plan->cost.energy_j &&
        clock_plan.cost.time_s > plan->cost.time_s) {
        dither->clock_plan = clock_plan;
        dither->clock_plan.directive.id = ++*last_order;
        dither->predicted_extra =
            (clock_plan.cost.time_s - plan->cost.time_s) / plan->baseline.time_s;
    }
    return true;
}

bool dither_is_due(struct dither *dither, double unused, long turn_steps)
{
    double extra = dither->predicted_extra;

    if (!dither->clock_plan.directive.id)
        return false;
    if (--dither->left > 0)
        return dither->due;
    if (dither->extra.count >= LEAST_MEASURED * turn_steps)
        extra = greater(dither->extra.mean, extra / 2);
    dither->credit += clamp(unused / extra, 0, MOST_SHARE);
    dither->left = turn_steps;
    dither->due = dither->credit >= 1;
    dither->credit -= dither->due;
    return dither->due;
}
