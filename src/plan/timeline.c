#include "plan/timeline.h"

#include <math.h>

enum { DRIFTING_STEPS = 24, CHANGES_MAX = 64 };

/* A rank's clock. The driver takes one call at a time, but several changes may be settling. */
struct clock_state {
    int in_force_mhz, asked_mhz, wanted_mhz;
    double wanted_factor; /* on the time of that change */
    double returns_s;     /* when the call under way returns, or INFINITY */
    double next_s;        /* when it does or a change acts, whichever is sooner */

    unsigned asked, acted; /* the changes so far, of which the latest are kept */
    struct change {
        int mhz;
        double acts_s;
    } changes[CHANGES_MAX];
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

/* The clock that a rank wants after `op`, or 0 if that is of no concern. */
static int next_mhz(const struct pipeline *pipeline, const int *core_mhz, int op)
{
    const struct graph *graph = pipeline->graph;

    if (!graph_is_last(graph, op))
        return core_mhz[op + 1];
    if (ends_at_top(pipeline))
        return profile_top(pipeline->profile, graph->ops[op]).core_mhz;
    return pipeline->cyclic ? core_mhz[graph->first[graph->rank[op]]] : 0;
}

double handover_s(const struct pipeline *pipeline, const int *core_mhz, int op)
{
    const struct graph *graph = pipeline->graph;
    int mhz = next_mhz(pipeline, core_mhz, op);

    if (pipeline->switch_s == 0 || !mhz || mhz == core_mhz[op])
        return INFINITY;
    double op_s =
        curve_at_clock(profile_curve(pipeline->profile, graph->ops[op]), core_mhz[op]).time_s;
    return handover_within_s(pipeline, op_s, mhz > core_mhz[op]);
}

static struct change *change_at(struct clock_state *clock, unsigned index)
{
    return &clock->changes[index % CHANGES_MAX];
}

static void find_next_event(struct clock_state *clock)
{
    clock->next_s = clock->returns_s;
    if (clock->acted != clock->asked)
        clock->next_s = lesser(clock->next_s, change_at(clock, clock->acted)->acts_s);
}

static void ask_for_wanted(const struct pipeline *pipeline, struct clock_state *clock, double now_s)
{
    if (isinf(clock->returns_s) && clock->wanted_mhz != clock->asked_mhz &&
        clock->asked - clock->acted < CHANGES_MAX) {
        clock->asked_mhz = clock->wanted_mhz;
        clock->returns_s =
            now_s + clock->wanted_factor * (pipeline->switch_s - pipeline_settling_s(pipeline));
        *change_at(clock, clock->asked++) =
            (struct change){clock->asked_mhz, now_s + clock->wanted_factor * pipeline->switch_s};
    }
    find_next_event(clock);
}

/* Changes act in the order in which they were asked for. */
static void advance_until(const struct pipeline *pipeline, struct clock_state *clock,
                          double until_s)
{
    while (clock->next_s <= until_s) {
        double now_s = clock->next_s;

        while (clock->acted != clock->asked && change_at(clock, clock->acted)->acts_s <= now_s)
            clock->in_force_mhz = change_at(clock, clock->acted++)->mhz;
        if (clock->returns_s <= now_s)
            clock->returns_s = INFINITY;
        ask_for_wanted(pipeline, clock, now_s);
    }
}

struct run {
    struct timeline *timeline;
    const struct pipeline *pipeline;
    const int *core_mhz;
    const struct op_noise *noise;
};

/* Asks for a clock on the rank of `op`, with that operation's noise. */
static void want_clock(const struct run *run, int op, int mhz, double now_s)
{
    struct clock_state *clock = &run->timeline->clocks[run->pipeline->graph->rank[op]];

    advance_until(run->pipeline, clock, now_s);
    clock->wanted_mhz = mhz;
    clock->wanted_factor = run->noise ? run->noise[op].change : 1;
    ask_for_wanted(run->pipeline, clock, now_s);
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
    int mhz = next_mhz(run->pipeline, run->core_mhz, op);

    for (bool ends = false; !ends;) {
        if (ask_s <= now_s) {
            want_clock(run, op, mhz, now_s);
            ask_s = INFINITY;
        }
        advance_until(run->pipeline, clock, now_s);

        struct point point = curve_at_clock(curve, clock->in_force_mhz);
        double until_s = lesser(clock->next_s, ask_s);
        ends = now_s + left * point.time_s <= until_s;
        double done = ends ? left : (until_s - now_s) / point.time_s;
        now_s = ends ? now_s + left * point.time_s : until_s;
        energy_j += done * point.energy_j;
        left -= done;
    }
    run->timeline->finish_s[op] = now_s;
    run->timeline->energy_j[op] = energy_j;
    if (mhz)
        want_clock(run, op, mhz, now_s);
    return energy_j;
}

/* The most time that work after `end_s` can lose, before every rank is back at its top clock. */
static double lost_after_s(const struct run *run, double end_s)
{
    double most_s = 0;

    for (int rank = 0; ends_at_top(run->pipeline) && rank < run->pipeline->graph->ranks; rank++) {
        struct clock_state *clock = &run->timeline->clocks[rank];
        double lost_s = 0;

        advance_until(run->pipeline, clock, end_s);
        for (double now_s = end_s; isfinite(clock->next_s);
             advance_until(run->pipeline, clock, now_s)) {
            lost_s +=
                (clock->next_s - now_s) * (1 - (double)clock->in_force_mhz / clock->wanted_mhz);
            now_s = clock->next_s;
        }
        most_s = greater(most_s, lost_s);
    }
    return most_s;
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
        if (!run->pipeline->cyclic && graph_previous(graph, op) < 0)
            want_clock(run, graph->first[graph->rank[op] + 1] - 1, run->core_mhz[op],
                       first_request_s(run->pipeline, graph->rank[op], timeline->start_s[op]));
        energy_j += run_op(run, op);
        busy_s += timeline->finish_s[op] - timeline->start_s[op];
        end_s = greater(end_s, timeline->finish_s[op]);
    }
    end_s += profile->overhead_s + lost_after_s(run, end_s);
    return (struct cost){end_s, energy_j + profile->idle_w * (graph->ranks * end_s - busy_s)};
}

/* Carries the ranks' clocks into the next step. Returns whether a change is still under way. */
static bool carry_clocks(const struct run *run, double step_s)
{
    bool changing = false;

    for (int rank = 0; rank < run->pipeline->graph->ranks; rank++) {
        struct clock_state *clock = &run->timeline->clocks[rank];

        advance_until(run->pipeline, clock, step_s);
        clock->returns_s -= step_s;
        for (unsigned i = clock->acted; i != clock->asked; i++)
            change_at(clock, i)->acts_s -= step_s;
        find_next_event(clock);
        changing |= isfinite(clock->next_s);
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
        struct clock_state *clock = &timeline->clocks[rank];

        clock->in_force_mhz = clock->asked_mhz = clock->wanted_mhz = mhz;
        clock->returns_s = clock->next_s = INFINITY;
        clock->acted = clock->asked;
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
