/*
 * Any pass may follow any other, so a pass's plans start and end at the top clocks, and pay for
 * getting there. One that is left at the top then costs nothing, and the rest pay from their slack.
 *
 * The pipeline planner names a curve's points by their clocks. Here they are only numbered, falling
 * as clocks would. That is enough, since it is given no switch time to plan for.
 */
#include "plan/kernels/nested_plan.h"

#include <math.h>

#define MOST_STRETCH 2

enum { DEADLINES = 24, POINTS_MAX = DEADLINES + 1 };

struct builder {
    const struct sequence *sequence;
    struct pass_marks passes;
    const struct graph *graph;
    struct arena *arena;
    struct profile by_pass, by_region;
    struct op_plan (*op_plans)[POINTS_MAX]; /* of each pass, for each point of its curve */
};

static struct sequence cut_pass(const struct builder *builder, int pass)
{
    struct sequence part = *builder->sequence;
    int first = pass ? builder->passes.ends[pass - 1] : 0;

    part.kernels += first;
    part.count = builder->passes.ends[pass] - first;
    return part;
}

static bool make_clock_curve(const struct sequence *part, struct arena *arena, struct curve *curve,
                             struct error *error)
{
    const struct clock_pair *clocks = part->table->clocks;

    *curve = (struct curve){.points = NEW(arena, struct point, part->settings)};
    if (!curve->points)
        return fail_memory(error);
    for (int s = 0; s < count_core_settings(part->table); s++) {
        struct cost cost = sequence_cost_at(part, s);
        if (isfinite(cost.time_s))
            curve->points[curve->count++] =
                (struct point){cost.time_s, cost.energy_j, clocks[s].core_mhz};
    }
    return true;
}

/* Adds a launch that takes no time, and runs only at the top clocks. */
static bool anchor(const struct sequence *part, struct arena *arena, struct sequence *anchored,
                   struct error *error)
{
    int *ends = NEW(arena, int, part->count + 1);

    if (!ends)
        return fail_memory(error);
    for (int i = 0; i <= part->count; i++)
        ends[i] = min_int(i + 1, part->count);
    if (!sequence_coarsen(part, ends, part->count + 1, arena, anchored, error))
        return false;
    for (int s = TOP_SETTING + 1; s < part->settings; s++)
        kernel_costs(anchored->table, part->count)[s] = (struct cost){INFINITY, INFINITY};
    return true;
}

/* Its first point is the top clocks. Deadlines lie closer there, where the curve is steepest. */
static bool make_region_curve(const struct builder *builder, int pass, struct curve *curve,
                              struct error *error)
{
    SCRATCH(scratch);
    struct sequence part = cut_pass(builder, pass), anchored;
    struct region_plan plan = {NEW(builder->arena, int, part.count + 1),
                               sequence_cost_at(&part, TOP_SETTING), 0},
                       slowest;
    double top_s = plan.cost.time_s;

    *curve = (struct curve){.points = NEW(builder->arena, struct point, POINTS_MAX)};
    if (builder->arena->failed)
        return fail_memory(error);
    if (!anchor(&part, &scratch, &anchored, error) ||
        !plan_regions(&anchored, MOST_STRETCH * top_s, NULL, &scratch, &slowest, error))
        return false;

    for (int i = 0; i <= DEADLINES; i++) {
        double deadline_s =
            top_s + greater(slowest.cost.time_s - top_s, 0) * square((i - 1.0) / (DEADLINES - 1));
        if (i > 0 &&
            !plan_regions(&anchored, deadline_s, plan.settings, builder->arena, &plan, error))
            return false;
        if (i > 0 && plan.cost.energy_j >= curve->points[curve->count - 1].energy_j)
            continue;
        builder->op_plans[pass][curve->count] = (struct op_plan){
            (int)(part.kernels - builder->sequence->kernels), part.count, plan.settings, plan.cost};
        curve->points[curve->count] =
            (struct point){plan.cost.time_s, plan.cost.energy_j, POINTS_MAX - curve->count};
        curve->count++;
    }
    return true;
}

static bool make_profiles(struct builder *builder, struct error *error)
{
    int stages = builder->graph->stages;

    if (!profile_create(stages, builder->arena, &builder->by_pass, error) ||
        !profile_create(stages, builder->arena, &builder->by_region, error))
        return false;
    builder->by_pass.idle_w = builder->by_region.idle_w = builder->sequence->idle_w;
    for (int pass = 0; pass < builder->passes.count; pass++) {
        struct op op = builder->passes.ops[pass];
        struct sequence part = cut_pass(builder, pass);

        if (op.stage >= stages)
            return refuse(error, "the schedule has no stage %d", op.stage);
        if (profile_curve(&builder->by_pass, op)->count)
            return refuse(error,
                          "the sequence has the %s pass of stage %d twice (give one microbatch)",
                          pass_names[op.pass], op.stage);
        if (!make_clock_curve(&part, builder->arena, profile_curve(&builder->by_pass, op), error) ||
            !make_region_curve(builder, pass, profile_curve(&builder->by_region, op), error))
            return false;
    }
    return profile_covers(&builder->by_pass, builder->graph, error);
}

static int find_pass(struct pass_marks passes, struct op op)
{
    int pass = 0;

    while (passes.ops[pass].stage != op.stage || passes.ops[pass].pass != op.pass)
        pass++;
    return pass;
}

static struct op_plan plan_at_clock(const struct builder *builder, int pass, int core_mhz)
{
    struct sequence part = cut_pass(builder, pass);
    struct op_plan op_plan = builder->op_plans[pass][0];
    int setting = TOP_SETTING, *settings = NEW(builder->arena, int, part.count);

    while (part.table->clocks[setting].core_mhz != core_mhz)
        setting++;
    for (int i = 0; settings && i < part.count; i++)
        settings[i] = setting;
    op_plan.settings = settings;
    op_plan.cost = sequence_cost_at(&part, setting);
    return op_plan;
}

bool plan_nested(const struct sequence *sequence, struct pass_marks passes,
                 const struct graph *graph, double slowdown, struct arena *arena,
                 struct nested_plan *plan, struct error *error)
{
    struct builder builder = {.sequence = sequence,
                              .passes = passes,
                              .graph = graph,
                              .arena = arena,
                              .op_plans =
                                  arena_alloc(arena, passes.count, sizeof *builder.op_plans)};
    struct pipeline coarse = {graph, &builder.by_pass, sequence->switch_s, .cyclic = false};
    struct pipeline fine = {graph, &builder.by_region, 0, .cyclic = false};
    struct plan by_pass, by_region;

    *plan =
        (struct nested_plan){.graph = graph, .op_plans = NEW(arena, struct op_plan, graph->count)};
    if (arena->failed)
        return fail_memory(error);
    if (!make_profiles(&builder, error) || !plan_baseline(&coarse, &plan->baseline, error))
        return false;

    struct goal goal = {.deadline_s = plan->baseline.time_s * (1 + slowdown)};
    if (!plan_pipeline(&coarse, goal, arena, &by_pass, error) ||
        !plan_pipeline(&fine, goal, arena, &by_region, error))
        return false;
    plan->by_pass = by_pass.cost;
    plan->by_region = by_region.cost;
    plan->uses_regions = by_region.cost.energy_j < by_pass.cost.energy_j;
    for (int op = 0; op < graph->count; op++) {
        int pass = find_pass(passes, graph->ops[op]);
        plan->op_plans[op] = plan->uses_regions
                                 ? builder.op_plans[pass][POINTS_MAX - by_region.core_mhz[op]]
                                 : plan_at_clock(&builder, pass, by_pass.core_mhz[op]);
    }
    return !arena->failed || fail_memory(error);
}
