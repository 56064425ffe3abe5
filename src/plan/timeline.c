#include "plan/timeline.h"

#include <math.h>

enum { DRIFTING_STEPS = 24 };

/* A rank's clock. */
struct clock_state {
    int in_force_mhz, asked_mhz, wanted_mhz;
    double acts_s; /* when the clock asked for takes effect, or INFINITY */
    double wanted_takes_s;
};

bool timeline_create(const struct graph *graph, struct arena *arena, struct timeline *timeline,
                     struct error *error)
{
    timeline->start_s = NEW(arena, double, graph->count);
    timeline->finish_s = NEW(arena, double, graph->count);
    timeline->energy_j = NEW(arena, double, graph->count);
    timeline->clocks = NEW(arena, struct clock_state, graph->ranks);
    return !arena->failed || fail_memory(error);
}

/* The operation whose clock a rank wants after `op`, or -1. */
static int successor(const struct pipeline *pipeline, int op)
{
    const struct graph *graph = pipeline->graph;

    if (!graph_is_last(graph, op))
        return op + 1;
    return pipeline->cyclic ? graph->first[graph->rank[op]] : -1;
}

double handover_s(const struct pipeline *pipeline, const int *core_mhz, int op)
{
    const struct graph *graph = pipeline->graph;
    int next = successor(pipeline, op);

    if (pipeline->switch_s == 0 || next < 0 || core_mhz[next] == core_mhz[op])
        return INFINITY;
    double op_s =
        curve_at_clock(profile_curve(pipeline->profile, graph->ops[op]), core_mhz[op]).time_s;
    return handover_within_s(pipeline, op_s, core_mhz[next] > core_mhz[op]);
}

static void ask_for_wanted(struct clock_state *clock, double now_s)
{
    clock->asked_mhz = clock->wanted_mhz;
    clock->acts_s =
        clock->asked_mhz == clock->in_force_mhz ? INFINITY : now_s + clock->wanted_takes_s;
}

static void advance_until(struct clock_state *clock, double now_s)
{
    while (clock->acts_s <= now_s) {
        clock->in_force_mhz = clock->asked_mhz;
        ask_for_wanted(clock, clock->acts_s);
    }
}

struct run {
    struct timeline *timeline;
    const struct pipeline *pipeline;
    const int *core_mhz;
    const struct op_noise *noise;
};

static void want_clock_of(const struct run *run, int op, double now_s)
{
    struct clock_state *clock = &run->timeline->clocks[run->pipeline->graph->rank[op]];

    advance_until(clock, now_s);
    clock->wanted_mhz = run->core_mhz[op];
    clock->wanted_takes_s = run->pipeline->switch_s * (run->noise ? run->noise[op].change : 1);
    if (isinf(clock->acts_s))
        ask_for_wanted(clock, now_s);
}

/* Runs one operation through each clock that is in force while it lasts. Returns its energy. */
static double run_op(const struct run *run, int op)
{
    const struct graph *graph = run->pipeline->graph;
    const struct curve *curve = profile_curve(run->pipeline->profile, graph->ops[op]);
    struct clock_state *clock = &run->timeline->clocks[graph->rank[op]];
    double now_s = run->timeline->start_s[op], left = run->noise ? run->noise[op].op : 1,
           energy_j = 0;
    double ask_s = now_s + handover_s(run->pipeline, run->core_mhz, op);
    int next = successor(run->pipeline, op);

    for (bool ends = false; !ends;) {
        if (ask_s <= now_s) {
            want_clock_of(run, next, now_s);
            ask_s = INFINITY;
        }
        advance_until(clock, now_s);

        struct point point = curve_at_clock(curve, clock->in_force_mhz);
        double until_s = lesser(clock->acts_s, ask_s);
        ends = now_s + left * point.time_s <= until_s;
        double done = ends ? left : (until_s - now_s) / point.time_s;
        now_s = ends ? now_s + left * point.time_s : until_s;
        energy_j += done * point.energy_j;
        left -= done;
    }
    run->timeline->finish_s[op] = now_s;
    run->timeline->energy_j[op] = energy_j;
    if (next >= 0)
        want_clock_of(run, next, now_s);
    return energy_j;
}

static struct cost run_step(const struct run *run)
{
    struct timeline *timeline = run->timeline;
    const struct graph *graph = run->pipeline->graph;
    const struct profile *profile = run->pipeline->profile;
    double end_s = 0, busy_s = 0, energy_j = 0;

    for (int i = 0; i < graph->count; i++) {
        int op = graph->order[i];
        timeline->start_s[op] = graph_ready_s(graph, op, profile->transfer_s, timeline->finish_s);
        energy_j += run_op(run, op);
        busy_s += timeline->finish_s[op] - timeline->start_s[op];
        end_s = greater(end_s, timeline->finish_s[op]);
    }
    end_s += profile->overhead_s;
    return (struct cost){end_s, energy_j + profile->idle_w * (graph->ranks * end_s - busy_s)};
}

/* Carries the ranks' clocks into the next step. Returns whether a change is still under way. */
static bool carry_clocks(const struct run *run, double step_s)
{
    bool changing = false;

    for (int rank = 0; rank < run->pipeline->graph->ranks; rank++) {
        struct clock_state *clock = &run->timeline->clocks[rank];

        advance_until(clock, step_s);
        clock->acts_s -= step_s;
        changing |= isfinite(clock->acts_s);
    }
    return changing;
}

/*
 * Usually the second step is like all later ones. But queued changes can drift through the passes
 * from step to step, and then the mean is taken.
 */
static struct cost run_later_steps(const struct run *run)
{
    struct cost step = run_step(run), total = step;

    for (int steps = 1; steps < DRIFTING_STEPS; steps++) {
        struct cost before = step;

        carry_clocks(run, before.time_s);
        step = run_step(run);
        if (steps == 1 && fabs(step.energy_j - before.energy_j) <= 1e-12 * step.energy_j)
            return step;
        total.time_s += step.time_s;
        total.energy_j += step.energy_j;
    }
    return (struct cost){total.time_s / DRIFTING_STEPS, total.energy_j / DRIFTING_STEPS};
}

struct cost timeline_run(struct timeline *timeline, const struct pipeline *pipeline,
                         const int *core_mhz, const struct op_noise *noise)
{
    const struct graph *graph = pipeline->graph;
    const struct run run = {timeline, pipeline, core_mhz, noise};

    for (int rank = 0; rank < graph->ranks; rank++) {
        int first = graph->first[rank];
        int mhz = pipeline->cyclic ? core_mhz[first]
                                   : profile_top(pipeline->profile, graph->ops[first]).core_mhz;
        timeline->clocks[rank] = (struct clock_state){mhz, mhz, mhz, INFINITY, 0};
        want_clock_of(&run, first, 0);
    }
    struct cost cost = run_step(&run);
    return pipeline->cyclic && carry_clocks(&run, cost.time_s) ? run_later_steps(&run) : cost;
}

int *top_clocks(const struct pipeline *pipeline, struct arena *arena)
{
    int *core_mhz = NEW(arena, int, pipeline->graph->count);

    for (int op = 0; core_mhz && op < pipeline->graph->count; op++)
        core_mhz[op] = profile_top(pipeline->profile, pipeline->graph->ops[op]).core_mhz;
    return core_mhz;
}

void hold_one_clock(const struct pipeline *pipeline, int core_mhz, int *plan_mhz)
{
    for (int op = 0; op < pipeline->graph->count; op++) {
        const struct curve *curve = profile_curve(pipeline->profile, pipeline->graph->ops[op]);
        int lowest_mhz = curve->points[curve->count - 1].core_mhz;

        plan_mhz[op] = min_int(max_int(core_mhz, lowest_mhz), curve->points[0].core_mhz);
    }
}
