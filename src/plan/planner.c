/*
 * The solver knows nothing of slow clock changes or of noise, and both lengthen a step that has no
 * slack left. So each of its plans is run through the timeline, which knows both, and the planner
 * searches for the least margin that meets the deadline there.
 *
 * A margin first brings the solver's deadline forward. That ends at the baseline's time, and what
 * remains of it stretches the lower clocks' times instead, so that they take up less of the slack.
 *
 * Margins are enough while changes are quick. Where they leave much energy unsaved, the search is
 * made again with each plan fitted to the changes by switching.c, and the better result wins.
 */
#include "plan/planner.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "plan/exact.h"
#include "plan/rounding.h"
#include "plan/switching.h"

enum { NOISE_DRAWS = 16, DOUBLINGS = 16, SPARE_POINTS = 100 };

#define GOLDEN_RATIO 1.6180339887 /* the fractions of its multiples spread most evenly */
#define TIME_TOLERANCE 5e-10
#define STRETCH_PER_MARGIN 20 /* slack is typically a twentieth of a step */

struct effort {
    int dives;     /* in rounding */
    int halvings;  /* of the margin */
    int exact_ops; /* the most for which to search exactly */
    double loss;   /* the share of energy above the bound from which plans are fitted */
};

static const struct effort thorough = {
    .dives = 4, .halvings = 5, .exact_ops = EXACT_OPS_MAX, .loss = 0.005};
static const struct effort brisk = {.dives = 0, .halvings = 3, .exact_ops = 0, .loss = 0.01};

struct planner {
    const struct pipeline *pipeline;
    struct goal goal;
    struct effort effort;
    struct relaxation relaxation;
    struct timeline timeline;
    struct luck *luck; /* the draws of noise, one after another; NULL without jitter */
    double noise_s;    /* what they add to the baseline's step */
    struct cost baseline;
    int *top_mhz, *trial;

    bool fitting;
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

/* As a share of the deadline. */
static double lateness(const struct planner *planner, double time_s)
{
    return time_s / planner->goal.deadline_s - 1 - TIME_TOLERANCE;
}

/* Keeps a plan if it is the best yet that meets the deadline. Returns how late it is. */
static double consider(struct planner *planner, const int *core_mhz)
{
    struct cost cost = timeline_run(&planner->timeline, planner->pipeline, core_mhz, NULL);
    double time_s =
        planner->luck ? noisy_time_s(planner, core_mhz) - planner->noise_s : cost.time_s;
    double late = lateness(planner, time_s);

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

/* Makes the trial plan from a solution within `limit_s`. */
static bool make_trial(struct planner *planner, const struct profile *profile,
                       struct relaxation *relaxation, double limit_s, struct error *error)
{
    struct pipeline pipeline = *planner->pipeline;

    pipeline.profile = profile;
    relaxation_solve(relaxation, limit_s);
    if (!planner->fitting)
        return round_relaxation(relaxation, planner->effort.dives, planner->trial, error);
    return fit_to_switching(&pipeline, relaxation, limit_s, planner->goal.jitter.change,
                            planner->trial, error);
}

/* Solves with a margin, a share of the deadline, and considers the result. */
static bool attempt(struct planner *planner, double margin, double *late, struct error *error)
{
    SCRATCH(scratch);
    const struct profile *profile = planner->pipeline->profile;
    double deadline_s = planner->goal.deadline_s;
    double advance = clamp(1 - planner->baseline.time_s / deadline_s, 0, margin);
    struct relaxation *relaxation = &planner->relaxation, stretched;
    struct profile copy;

    if (margin > advance) {
        if (!profile_stretch(profile, STRETCH_PER_MARGIN * (margin - advance), &scratch, &copy,
                             error) ||
            !relax(planner, &copy, &scratch, &stretched, error))
            return false;
        profile = &copy;
        relaxation = &stretched;
    }
    if (!make_trial(planner, profile, relaxation, deadline_s * (1 - advance) - profile->overhead_s,
                    error))
        return false;
    *late = consider(planner, planner->trial);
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

    for (int i = 0; i < planner->effort.halvings; i++) {
        double middle = (short_margin + margin) / 2;
        if (!attempt(planner, middle, &late, error))
            return false;
        *(late > 0 ? &short_margin : &margin) = middle;
    }
    return true;
}

static void consider_exact_plan(struct planner *planner)
{
    const struct plan *best = planner->best;

    if (search_exactly(&planner->relaxation,
                       planner->goal.deadline_s - planner->pipeline->profile->overhead_s,
                       best->cost.energy_j - best->lower_bound_j, planner->trial))
        consider(planner, planner->trial);
}

static bool search(struct planner *planner, struct error *error)
{
    const struct graph *graph = planner->pipeline->graph;
    const struct plan *best = planner->best;

    if (graph->ranks == 1)
        consider_single_clocks(planner);
    planner->fitting = false;
    if (!search_margin(planner, error))
        return false;
    if (planner->pipeline->switch_s == 0) {
        if (graph->count <= planner->effort.exact_ops && !planner->luck)
            consider_exact_plan(planner);
        return true;
    }
    planner->fitting =
        graph->ranks == 1 || best->cost.energy_j > (1 + planner->effort.loss) * best->lower_bound_j;
    return !planner->fitting || search_margin(planner, error);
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

struct planner *planner_create(const struct pipeline *pipeline, struct goal goal,
                               struct arena *arena, struct error *error)
{
    const struct graph *graph = pipeline->graph;
    struct planner planner = {.pipeline = pipeline, .goal = goal, .effort = thorough};

    if (!plan_baseline(pipeline, &planner.baseline, error) ||
        !relax(&planner, pipeline->profile, arena, &planner.relaxation, error))
        return NULL;
    planner.top_mhz = top_clocks(pipeline, arena);
    planner.trial = NEW(arena, int, graph->count);
    if (goal.jitter.op > 0 || goal.jitter.change > 0)
        planner.luck = draw_luck(graph->count, goal.jitter, arena);

    struct planner *made = NEW(arena, struct planner, 1);
    if (!timeline_create(graph, arena, &planner.timeline, error))
        return NULL;
    if (planner.luck)
        planner.noise_s = noisy_time_s(&planner, planner.top_mhz) - planner.baseline.time_s;
    *made = planner;
    return made;
}

double planner_bound_j(struct planner *planner, double deadline_s)
{
    double overhead_s = planner->pipeline->profile->overhead_s;

    return relaxation_solve(&planner->relaxation, deadline_s - overhead_s) +
           idle_power_w(planner->pipeline) * (planner->goal.held ? deadline_s : overhead_s);
}

bool planner_solve(struct planner *planner, double deadline_s, struct arena *arena,
                   struct plan *plan, struct error *error)
{
    const struct pipeline *pipeline = planner->pipeline;
    struct cost baseline = planner->baseline;
    double shortest_s = planner->relaxation.shortest_s + pipeline->profile->overhead_s;

    planner->goal.deadline_s = deadline_s;
    planner->best = plan;
    *plan = (struct plan){
        .core_mhz = CLONE(arena, planner->top_mhz, pipeline->graph->count),
        .baseline = baseline,
        .cost = baseline,
        .lower_bound_j = planner_bound_j(planner, deadline_s),
        .held_baseline_j = baseline.energy_j + held_j(planner, baseline.time_s),
    };
    if (!plan->core_mhz)
        return fail_memory(error);
    plan->cost.energy_j =
        lateness(planner, baseline.time_s) <= 0 ? plan->held_baseline_j : INFINITY;
    if (shortest_s <= deadline_s * (1 + 1e-9) && !search(planner, error))
        return false;
    return isfinite(plan->cost.energy_j) ||
           refuse(error, "no clocks finish a step within %.7g s (top clocks take %.7g s)",
                  deadline_s, baseline.time_s);
}

bool plan_pipeline(const struct pipeline *pipeline, struct goal goal, struct arena *arena,
                   struct plan *plan, struct error *error)
{
    SCRATCH(scratch);
    struct planner *planner = planner_create(pipeline, goal, &scratch, error);

    return planner && planner_solve(planner, goal.deadline_s, arena, plan, error);
}

static bool add_point(struct planner *planner, double deadline_s, struct curve *frontier,
                      struct error *error)
{
    SCRATCH(scratch);
    struct plan plan;

    if (!planner_solve(planner, deadline_s, &scratch, &plan, error))
        return false;
    frontier->points[frontier->count++] = (struct point){plan.cost.time_s, plan.cost.energy_j, 0};
    return true;
}

bool plan_frontier(const struct pipeline *pipeline, int points, struct arena *arena,
                   struct curve *frontier, struct error *error)
{
    SCRATCH(scratch);
    struct planner *planner = planner_create(pipeline, (struct goal){0}, &scratch, error);

    if (!planner)
        return false;
    *frontier = (struct curve){.points = NEW(arena, struct point, points)};
    if (!frontier->points)
        return fail_memory(error);
    planner->effort = brisk;
    if (!add_point(planner, INFINITY, frontier, error))
        return false;

    /* The curve bends most near its fast end, so the points lie closer there. */
    double fastest_s = planner->baseline.time_s;
    double range_s = greater(frontier->points[0].time_s - fastest_s, 0);
    for (int i = points - 2; i >= 0; i--)
        if (!add_point(planner, fastest_s + range_s * square(i / (points - 1.0)), frontier, error))
            return false;
    curve_keep_pareto(frontier);

    /* Some were no better than a neighbour. Deadlines in between make up for those. */
    for (int i = 1; i <= min_int(points, SPARE_POINTS) && frontier->count < points; i++) {
        double share = fmod(i * GOLDEN_RATIO, 1);

        if (!add_point(planner, fastest_s + range_s * square(share), frontier, error))
            return false;
        curve_keep_pareto(frontier);
    }
    return true;
}
