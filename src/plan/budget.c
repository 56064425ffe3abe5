/*
 * The least energy that a step can use falls as its deadline grows, and so does its power. The
 * deadline at which that meets the budget is found by bisection. Clocks below those of least energy
 * draw less power still, and no plan for a deadline takes them, so single clocks are tried too.
 */
#include "plan/budget.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct knot {
    double time_s;
    double power_w;  /* from then on */
    double energy_j; /* until then */
};

/* Each operation draws its own mean power while it runs. */
struct power_trace {
    struct knot *knots; /* wherever the power changes */
    int count;
    struct cost step;
};

static int by_time(const void *a, const void *b)
{
    return COMPARE(((const struct knot *)a)->time_s, ((const struct knot *)b)->time_s);
}

/* Traces the last run of `timeline`, which cost `step`. */
static void power_trace_fill(struct power_trace *trace, const struct pipeline *pipeline,
                             const struct timeline *timeline, struct cost step)
{
    const struct graph *graph = pipeline->graph;
    double idle_w = pipeline->profile->idle_w;
    struct knot *knots = trace->knots, *next = knots + 1;

    /* Each knot holds a change in power at first, and the sum of the changes once in order. */
    knots[0] = (struct knot){.power_w = pipeline_idle_w(pipeline)};
    for (int op = 0; op < graph->count; op++) {
        double start_s = timeline->start_s[op], finish_s = timeline->finish_s[op];
        double rise_w =
            finish_s > start_s ? timeline->energy_j[op] / (finish_s - start_s) - idle_w : 0;

        *next++ = (struct knot){.time_s = start_s, .power_w = rise_w};
        *next++ = (struct knot){.time_s = finish_s, .power_w = -rise_w};
    }
    qsort(knots + 1, (size_t)trace->count - 1, sizeof *knots, by_time);
    for (int i = 1; i < trace->count; i++) {
        const struct knot *last = &knots[i - 1];
        knots[i].energy_j = last->energy_j + last->power_w * (knots[i].time_s - last->time_s);
        knots[i].power_w += last->power_w;
    }
    trace->step = step;
}

static double energy_until_j(const struct power_trace *trace, double time_s)
{
    double steps = floor(time_s / trace->step.time_s);
    const struct knot *knot = trace->knots;

    time_s -= steps * trace->step.time_s;
    for (int left = trace->count; left > 1; left -= left / 2)
        knot += knot[left / 2].time_s <= time_s ? left / 2 : 0;
    return steps * trace->step.energy_j + knot->energy_j + knot->power_w * (time_s - knot->time_s);
}

/* A window's mean is linear between the places where one of its ends meets a knot. */
static double power_trace_peak_w(const struct power_trace *trace, double window_s)
{
    double most_j = 0;

    for (const struct knot *knot = trace->knots; knot < trace->knots + trace->count; knot++) {
        most_j = greater(most_j, energy_until_j(trace, knot->time_s + window_s) - knot->energy_j);
        most_j = greater(most_j, knot->energy_j - energy_until_j(trace, knot->time_s - window_s));
    }
    return most_j / window_s;
}

bool plan_power(const struct pipeline *pipeline, const int *core_mhz, double window_s,
                double *power_w, struct error *error)
{
    SCRATCH(scratch);
    struct timeline timeline;
    struct power_trace trace = {.count = 2 * pipeline->graph->count + 1};

    if (!timeline_create(pipeline->graph, &scratch, &timeline, error))
        return false;
    struct cost step = timeline_run(&timeline, pipeline, core_mhz, NULL);
    if (!(window_s > 0)) {
        *power_w = step.energy_j / step.time_s;
        return true;
    }
    trace.knots = NEW(&scratch, struct knot, trace.count);
    if (!trace.knots)
        return fail_memory(error);
    power_trace_fill(&trace, pipeline, &timeline, step);
    *power_w = power_trace_peak_w(&trace, window_s);
    return true;
}

enum { HALVINGS = 14 };

struct search {
    const struct pipeline *pipeline;
    struct budget budget;
    struct planner *planner;
    struct timeline timeline;
    struct plan *best;
    double lowest_w;
};

static bool consider(struct search *search, const int *core_mhz, bool *fits, struct error *error)
{
    struct cost cost = timeline_run(&search->timeline, search->pipeline, core_mhz, NULL);
    double power_w;

    if (!plan_power(search->pipeline, core_mhz, search->budget.window_s, &power_w, error))
        return false;
    search->lowest_w = lesser(search->lowest_w, power_w);
    *fits = power_w <= search->budget.power_w;
    if (*fits && cost.time_s < search->best->cost.time_s) {
        search->best->cost = cost;
        memcpy(search->best->core_mhz, core_mhz,
               (size_t)search->pipeline->graph->count * sizeof *core_mhz);
    }
    return true;
}

static bool try_deadlines(struct search *search, struct error *error)
{
    double early_s = search->best->baseline.time_s, late_s = 2 * early_s;
    bool fits = false;

    for (int i = 0; i < HALVINGS && early_s < late_s; i++) {
        SCRATCH(scratch);
        double deadline_s = i ? (early_s + late_s) / 2 : early_s;
        struct plan plan;

        if (!planner_solve(search->planner, deadline_s, &scratch, &plan, error) ||
            !consider(search, plan.core_mhz, &fits, error))
            return false;
        *(fits ? &late_s : &early_s) = deadline_s;
    }
    return true;
}

static bool consider_single_clocks(struct search *search, int *candidate, struct error *error)
{
    const struct graph *graph = search->pipeline->graph;
    const struct curve *curve = profile_curve(search->pipeline->profile, graph->ops[0]);
    bool fits;

    /* Other curves may reach lower than this one, so the last try is everything's lowest. */
    for (int i = 0; i <= curve->count; i++) {
        hold_one_clock(search->pipeline, i < curve->count ? curve->points[i].core_mhz : 0,
                       candidate);
        if (!consider(search, candidate, &fits, error))
            return false;
    }
    return true;
}

bool plan_budget(const struct pipeline *pipeline, struct budget budget, struct arena *arena,
                 struct plan *plan, struct error *error)
{
    SCRATCH(scratch);
    struct search search = {
        .pipeline = pipeline, .budget = budget, .best = plan, .lowest_w = INFINITY};
    int *candidate = NEW(&scratch, int, pipeline->graph->count);

    *plan =
        (struct plan){.core_mhz = NEW(arena, int, pipeline->graph->count), .cost.time_s = INFINITY};
    if (!candidate || !plan->core_mhz)
        return fail_memory(error);
    search.planner = planner_create(pipeline, (struct goal){.held = true, .jitter = budget.jitter},
                                    &scratch, error);
    if (!search.planner || !plan_baseline(pipeline, &plan->baseline, error) ||
        !timeline_create(pipeline->graph, &scratch, &search.timeline, error) ||
        !try_deadlines(&search, error) || !consider_single_clocks(&search, candidate, error))
        return false;
    if (isinf(plan->cost.time_s))
        return refuse(error, "no clocks keep within %.7g W (the lowest that they reach is %.0f W)",
                      budget.power_w, ceil(search.lowest_w));
    plan->lower_bound_j = planner_bound_j(search.planner, plan->cost.time_s);
    plan->held_baseline_j = plan->baseline.energy_j;
    return true;
}
