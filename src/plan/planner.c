/*
 * The solver knows nothing of slow clock changes or of noise, and both lengthen a step that has no
 * slack left. So each of its plans is run through the timeline, which knows both, and the planner
 * searches for the least margin that meets the deadline there.
 *
 * A margin first brings the solver's deadline forward. That ends at the baseline's time, and what
 * remains of it stretches the lower clocks' times instead, so that they take up less of the slack.
 */
#include "plan/planner.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "plan/rounding.h"
#include "plan/switching.h"
#include <stdio.h>
#include <stdlib.h>

enum { NOISE_DRAWS = 16, DOUBLINGS = 16, HALVINGS = 5 };

#define TIME_TOLERANCE 5e-10
#define STRETCH_PER_MARGIN 20 /* slack is typically a twentieth of a step */

static double K(const char *n, double d) { const char *v = getenv(n); return v ? atof(v) : d; }
struct planner {
    const struct pipeline *pipeline;
    struct goal goal;
    struct relaxation relaxation;
    struct timeline timeline;
    struct luck *luck; /* the draws of noise, one after another; NULL without jitter */
    double noise_s;    /* what they add to the baseline's step */
    int *trial;
    struct plan *best;
};

static double idle_power_w(const struct pipeline *pipeline)
{
    return pipeline->graph->ranks * pipeline->profile->idle_w;
}

static bool relax(const struct planner *planner, const struct profile *profile, struct arena *arena,
                  struct relaxation *relaxation, struct error *error)
{
    double time_price_w = planner->goal.held ? 0 : idle_power_w(planner->pipeline);

    return relaxation_create(planner->pipeline->graph, profile, time_price_w, arena, relaxation,
                             error);
}

static double noisy_time_s(struct planner *planner, const int *core_mhz)
{
    const struct luck *luck = planner->luck;
    double total_s = 0;

    for (int draw = 0; draw < NOISE_DRAWS; draw++, luck += planner->pipeline->graph->count)
        total_s += timeline_run(&planner->timeline, planner->pipeline, core_mhz, luck).time_s;
    return total_s / NOISE_DRAWS;
}

/* What a step that takes `time_s` spends on being held open. */
static double held_j(const struct planner *planner, double time_s)
{
    const struct goal *goal = &planner->goal;

    return goal->held ? idle_power_w(planner->pipeline) * greater(goal->deadline_s - time_s, 0) : 0;
}

/* Keeps a plan if it is the best yet that meets the deadline. Returns how late it is. */
static double consider(struct planner *planner, const int *core_mhz)
{
    const struct goal *goal = &planner->goal;
    struct cost cost = timeline_run(&planner->timeline, planner->pipeline, core_mhz, NULL);
    double time_s =
        planner->luck ? noisy_time_s(planner, core_mhz) - planner->noise_s : cost.time_s;
    double late = time_s / goal->deadline_s - 1 - TIME_TOLERANCE;

    cost.energy_j += held_j(planner, cost.time_s);
    if (late <= 0 && cost.energy_j < planner->best->cost.energy_j) {
        planner->best->cost = cost;
        memcpy(planner->best->core_mhz, core_mhz,
               (size_t)planner->pipeline->graph->count * sizeof *core_mhz);
    }
    return late;
}

static void consider_single_clocks(struct planner *planner)
{
    const struct graph *graph = planner->pipeline->graph;
    const struct curve *curve = profile_curve(planner->pipeline->profile, graph->ops[0]);

    for (int i = 0; i < curve->count; i++) {
        for (int op = 0; op < graph->count; op++)
            planner->trial[op] = curve->points[i].core_mhz;
        consider(planner, planner->trial);
    }
}

/* Solves with a margin, a share of the deadline, and considers the result. */
static bool attempt(struct planner *planner, double margin, double *late, struct error *error)
{
    SCRATCH(scratch);
    const struct profile *profile = planner->pipeline->profile;
    double deadline_s = planner->goal.deadline_s;
    double advance = clamp(1 - planner->best->baseline.time_s / deadline_s, 0, margin);
    struct relaxation *relaxation = &planner->relaxation, stretched;

    struct pipeline pipeline = *planner->pipeline;
    struct profile copy;
    if (margin > advance) {
        relaxation = &stretched;
        pipeline.profile = &copy;
        if (!profile_stretch(profile, STRETCH_PER_MARGIN * (margin - advance), &scratch, &copy,
                             error) ||
            !relax(planner, &copy, &scratch, relaxation, error))
            return false;
    }
    double limit_s = deadline_s * (1 - advance) - profile->overhead_s;
    relaxation_solve(relaxation, limit_s);
    struct relaxation fork;
    const struct graph *g = pipeline.graph;
    int *inst = NEW(&scratch, int, g->count);
    relaxation_fork(relaxation, &scratch, &fork, error);
    *late = INFINITY;
    for (int it = 0; it < (pipeline.switch_s > 0 ? K("IT", 1) : 1); it++) {
        if (it) {
            for (int op = 0; op < g->count; op++) {
                const struct curve *c = profile_curve(pipeline.profile, g->ops[op]);
                double a = curve_at_clock(c, inst[op]).time_s, b = curve_at_clock(c, planner->trial[op]).time_s;
                if (K("TL", 0)) b = greater(b, planner->timeline.finish_s[op] - planner->timeline.start_s[op]);
                if (b < a * (1 - K("TH", 0.02))) relaxation_cap(&fork, op, b + K("GAMMA", 0.5) * (a - b), &scratch, error);
            }
            relaxation_settle(&fork);
        }
        if (!round_relaxation(&fork, planner->trial, error))
            return false;
        for (int op = 0; op < g->count; op++) inst[op] = planner->trial[op];
        if (!getenv("OLD") && (pipeline.switch_s > 0 || pipeline.graph->ranks == 1) &&
            !fit_to_switching(&pipeline, &fork, pipeline.graph->ranks == 1 ? limit_s : relaxation_end_s(&fork) * (1 + 2e-10), planner->goal.jitter.change, planner->trial, error))
            return false;
        *late = consider(planner, planner->trial);
        if (getenv("V")) printf("   margin %.5f late %.5f saves %.2f\n", margin, *late, 100 - 100 * timeline_run(&planner->timeline, planner->pipeline, planner->trial, NULL).energy_j / planner->best->baseline.energy_j);
    }
    return true;
}

static bool search_margin(struct planner *planner, struct error *error)
{
    double late, short_margin = 0;

    if (!attempt(planner, 0, &late, error))
        return false;
    if (late <= 0)
        return true;

    double margin = greater(late, 1e-4);
    for (int i = 0; i < DOUBLINGS && margin < 1; i++) {
        if (!attempt(planner, margin, &late, error))
            return false;
        if (late <= 0)
            break;
        short_margin = margin;
        margin *= 2;
    }
    if (late > 0)
        return true;

    for (int i = 0; i < HALVINGS; i++) {
        double middle = (short_margin + margin) / 2;
        if (!attempt(planner, middle, &late, error))
            return false;
        *(late > 0 ? &short_margin : &margin) = middle;
    }
    return true;
}

/* Log-normal, with a mean of one. */
static double draw_factor(double deviation, struct random *random)
{
    double variance = log1p(square(deviation));

    return exp(sqrt(variance) * random_normal(random) - variance / 2);
}

static struct luck *draw_luck(int ops, struct luck jitter, struct arena *arena)
{
    struct luck *luck = NEW(arena, struct luck, ops * NOISE_DRAWS);
    struct random random = {0};

    for (int i = 0; luck && i < ops * NOISE_DRAWS; i++) {
        luck[i].op = draw_factor(jitter.op, &random);
        luck[i].change = draw_factor(jitter.change, &random);
    }
    return luck;
}

bool plan_baseline(const struct pipeline *pipeline, struct cost *cost, struct error *error)
{
    SCRATCH(scratch);
    struct timeline timeline;

    if (!profile_covers(pipeline->profile, pipeline->graph, error))
        return false;
    const int *top = top_clocks(pipeline, &scratch);
    if (!timeline_create(pipeline->graph, &scratch, &timeline, error))
        return false;
    *cost = timeline_run(&timeline, pipeline, top, NULL);
    return true;
}

bool plan_pipeline(const struct pipeline *pipeline, struct goal goal, struct arena *arena,
                   struct plan *plan, struct error *error)
{
    SCRATCH(scratch);
    const struct graph *graph = pipeline->graph;
    struct planner planner = {.pipeline = pipeline, .goal = goal, .best = plan};
    double overhead_s = pipeline->profile->overhead_s;

    *plan = (struct plan){.core_mhz = NEW(arena, int, graph->count), .cost.energy_j = INFINITY};
    if (!plan_baseline(pipeline, &plan->baseline, error))
        return false;
    const int *top = top_clocks(pipeline, &scratch);
    planner.trial = NEW(&scratch, int, graph->count);
    planner.luck = goal.jitter.op > 0 || goal.jitter.change > 0
                       ? draw_luck(graph->count, goal.jitter, &scratch)
                       : NULL;
    if (arena->failed || scratch.failed)
        return fail_memory(error);
    if (!timeline_create(graph, &scratch, &planner.timeline, error) ||
        !relax(&planner, pipeline->profile, &scratch, &planner.relaxation, error))
        return false;
    if (planner.luck)
        planner.noise_s = noisy_time_s(&planner, top) - plan->baseline.time_s;

    plan->lower_bound_j = relaxation_solve(&planner.relaxation, goal.deadline_s - overhead_s) +
                          idle_power_w(pipeline) * (goal.held ? goal.deadline_s : overhead_s);
    plan->held_baseline_j = plan->baseline.energy_j + held_j(&planner, plan->baseline.time_s);
    consider(&planner, top);
    if (graph->ranks == 1)
        consider_single_clocks(&planner);
    bool possible = planner.relaxation.shortest_s + overhead_s <= goal.deadline_s * (1 + 1e-9);
    if (possible && !search_margin(&planner, error))
        return false;
    return isfinite(plan->cost.energy_j) ||
           refuse(error, "no clocks finish a step within %.7g s (top clocks take %.7g s)",
                  goal.deadline_s, plan->baseline.time_s);
}

bool plan_frontier(const struct pipeline *pipeline, int points, struct arena *arena,
                   struct curve *frontier, struct error *error)
{
    SCRATCH(scratch);
    struct cost baseline;
    struct plan plan;

    *frontier = (struct curve){NEW(arena, struct point, points), points};
    if (!frontier->points)
        return fail_memory(error);
    if (!plan_baseline(pipeline, &baseline, error) ||
        !plan_pipeline(pipeline, (struct goal){.deadline_s = 2 * baseline.time_s}, &scratch, &plan,
                       error))
        return false;

    /* The curve bends most near its fast end, so the points lie closer there. */
    double range_s = greater(plan.cost.time_s - baseline.time_s, 0);
    for (int i = 0; i < points; i++) {
        struct goal goal = {.deadline_s =
                                baseline.time_s + range_s * square(i / greater(points - 1, 1))};
        if (!plan_pipeline(pipeline, goal, &scratch, &plan, error))
            return false;
        frontier->points[i] = (struct point){plan.cost.time_s, plan.cost.energy_j, 0};
    }
    curve_keep_pareto(frontier);
    return true;
}
