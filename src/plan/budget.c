/*
 * The least energy that a step can use falls as its deadline grows, and so does its power. The
 * deadline at which that meets the budget is found by halving. Clocks below the most frugal ones
 * draw less power still, and no plan for a deadline takes them, so single clocks are tried too.
 */
#include "plan/budget.h"

#include <math.h>
#include <string.h>

enum { HALVINGS = 14 };

struct hunt {
    const struct pipeline *pipeline;
    struct budget budget;
    struct planner *planner;
    struct timeline timeline;
    struct plan *best;
    double lowest_w;
};

static bool consider(struct hunt *hunt, const int *core_mhz, bool *fits, struct error *error)
{
    struct cost cost = timeline_run(&hunt->timeline, hunt->pipeline, core_mhz, NULL);
    double power_w;

    if (!plan_power(hunt->pipeline, core_mhz, hunt->budget.window_s, &power_w, error))
        return false;
    hunt->lowest_w = lesser(hunt->lowest_w, power_w);
    *fits = power_w <= hunt->budget.power_w;
    if (*fits && cost.time_s < hunt->best->cost.time_s) {
        hunt->best->cost = cost;
        memcpy(hunt->best->core_mhz, core_mhz,
               (size_t)hunt->pipeline->graph->count * sizeof *core_mhz);
    }
    return true;
}

static bool try_deadlines(struct hunt *hunt, struct error *error)
{
    double early_s = hunt->best->baseline.time_s, late_s = 2 * early_s;
    bool fits = false;

    for (int i = 0; i < HALVINGS && early_s < late_s; i++) {
        SCRATCH(scratch);
        double deadline_s = i ? (early_s + late_s) / 2 : early_s;
        struct plan plan;

        if (!planner_solve(hunt->planner, deadline_s, &scratch, &plan, error) ||
            !consider(hunt, plan.core_mhz, &fits, error))
            return false;
        *(fits ? &late_s : &early_s) = deadline_s;
    }
    return true;
}

static bool consider_single_clocks(struct hunt *hunt, int *trial, struct error *error)
{
    const struct graph *graph = hunt->pipeline->graph;
    const struct curve *curve = profile_curve(hunt->pipeline->profile, graph->ops[0]);
    bool fits;

    /* Other curves may reach lower than this one, so the last try is everything's lowest. */
    for (int i = 0; i <= curve->count; i++) {
        hold_one_clock(hunt->pipeline, i < curve->count ? curve->points[i].core_mhz : 0, trial);
        if (!consider(hunt, trial, &fits, error))
            return false;
    }
    return true;
}

bool plan_budget(const struct pipeline *pipeline, struct budget budget, struct arena *arena,
                 struct plan *plan, struct error *error)
{
    SCRATCH(scratch);
    struct hunt hunt = {.pipeline = pipeline, .budget = budget, .best = plan, .lowest_w = INFINITY};
    int *trial = NEW(&scratch, int, pipeline->graph->count);

    *plan =
        (struct plan){.core_mhz = NEW(arena, int, pipeline->graph->count), .cost.time_s = INFINITY};
    if (!trial || !plan->core_mhz)
        return fail_memory(error);
    hunt.planner = planner_create(pipeline, (struct goal){.held = true, .jitter = budget.jitter},
                                  &scratch, error);
    if (!hunt.planner || !plan_baseline(pipeline, &plan->baseline, error) ||
        !timeline_create(pipeline->graph, &scratch, &hunt.timeline, error) ||
        !try_deadlines(&hunt, error) || !consider_single_clocks(&hunt, trial, error))
        return false;
    if (isinf(plan->cost.time_s))
        return refuse(error, "no clocks keep within %.7g W (the lowest that they reach is %.0f W)",
                      budget.power_w, ceil(hunt.lowest_w));
    plan->lower_bound_j = planner_bound_j(hunt.planner, plan->cost.time_s);
    plan->held_baseline_j = plan->baseline.energy_j;
    return true;
}
