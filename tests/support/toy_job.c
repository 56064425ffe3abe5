#include "support/toy_job.h"

#include <math.h>

/* Passes differ in how much of their time a lower clock stretches. */
static const struct {
    double top_s, compute_bound;
} pass_models[PASS_COUNT] = {
    [FORWARD] = {0.05, 1},           [BACKWARD] = {0.1, 1},     [BACKWARD_INPUT] = {0.06, 1},
    [BACKWARD_WEIGHT] = {0.05, 0.8}, [OPTIMIZER] = {0.05, 0.1}, [WHOLE_STEP] = {0.2, 0.8},
};

static void draw_curve(struct curve *curve, enum pass pass, double roughness, struct random *random)
{
    double top_s = pass_models[pass].top_s * (1 + 10 * roughness * random_uniform(random));

    for (int i = 0; i < curve->count; i++) {
        int mhz = 1400 - 500 * i / curve->count;
        double time_s = top_s * (1 + pass_models[pass].compute_bound * (1400.0 / mhz - 1)) *
                        (1 + roughness * random_normal(random));
        double power_w =
            (120 + 300 * pow(mhz / 1400.0, 3)) * (1 + roughness * random_normal(random));

        curve->points[i] = (struct point){time_s, time_s * power_w, mhz};
    }
}

static bool runs(const struct graph *graph, int stage, enum pass pass)
{
    for (int op = 0; op < graph->count; op++)
        if (graph->ops[op].stage == stage && graph->ops[op].pass == pass)
            return true;
    return false;
}

void toy_draw_profile(struct toy *toy, int clocks, double roughness, struct random *random,
                      struct arena *arena)
{
    struct error error;

    assert_ok(profile_create(toy->graph.stages, arena, &toy->profile, &error), &error);
    assert_ok(timeline_create(&toy->graph, arena, &toy->timeline, &error), &error);
    toy->pipeline = (struct pipeline){.graph = &toy->graph, .profile = &toy->profile};
    toy->profile.idle_w = 80;
    for (int stage = 0; stage < toy->graph.stages; stage++)
        for (enum pass pass = 0; pass < PASS_COUNT; pass++)
            if (runs(&toy->graph, stage, pass)) {
                struct curve *curve = &toy->profile.curves[stage][pass];
                *curve = (struct curve){NEW(arena, struct point, clocks), clocks};
                draw_curve(curve, pass, roughness, random);
            }
}

struct graph toy_graph(int stages, int microbatches, struct arena *arena)
{
    struct schedule schedule = {SCHEDULE_1F1B, stages, microbatches, 1};
    struct graph graph;
    struct error error;

    assert_ok(schedule_build(schedule, arena, &graph, &error), &error);
    return graph;
}

void toy_make_1f1b(struct toy *toy, int stages, int microbatches, int clocks, double roughness,
                   struct random *random, struct arena *arena)
{
    toy->graph = toy_graph(stages, microbatches, arena);
    toy_draw_profile(toy, clocks, roughness, random, arena);
}

struct cost toy_baseline(const struct toy *toy)
{
    struct error error;
    struct cost cost;

    assert_ok(plan_baseline(&toy->pipeline, &cost, &error), &error);
    return cost;
}

struct cost toy_run(struct toy *toy, const int *core_mhz)
{
    return timeline_run(&toy->timeline, &toy->pipeline, core_mhz, NULL);
}

struct plan toy_plan(const struct toy *toy, struct goal goal, struct arena *arena)
{
    struct error error;
    struct plan plan;

    assert_ok(plan_pipeline(&toy->pipeline, goal, arena, &plan, &error), &error);
    return plan;
}

struct curve toy_all_plans(struct toy *toy, struct arena *arena)
{
    const struct graph *graph = &toy->graph;
    const struct curve *clocks = profile_curve(&toy->profile, graph->ops[0]);
    int count = (int)lround(pow(clocks->count, graph->count));
    struct curve plans = {NEW(arena, struct point, count), count};
    int *core_mhz = NEW(arena, int, graph->count);

    require(!arena->failed);
    for (int plan = 0; plan < count; plan++) {
        for (int op = 0, digits = plan; op < graph->count; op++, digits /= clocks->count)
            core_mhz[op] = clocks->points[digits % clocks->count].core_mhz;
        struct cost cost = toy_run(toy, core_mhz);
        plans.points[plan] = (struct point){cost.time_s, cost.energy_j, 0};
    }
    return plans;
}

double toy_least_j(const struct toy *toy, const struct curve *plans, struct goal goal)
{
    double waiting_w = goal.held ? toy->graph.ranks * toy->profile.idle_w : 0, least_j = INFINITY;

    for (const struct point *plan = plans->points; plan < plans->points + plans->count; plan++)
        if (plan->time_s <= goal.deadline_s * (1 + 1e-9))
            least_j =
                lesser(least_j, plan->energy_j + waiting_w * (goal.deadline_s - plan->time_s));
    return least_j;
}
