/*
 * The solver knows nothing of slow clock changes or of noise, and both lengthen a step that has no
 * slack left. So each of its plans goes before judge.c, which knows both, and the planner searches
 * for the least margin that meets the deadline there.
 *
 * A margin first brings the solver's deadline forward. That ends at the baseline's time, and what
 * remains of it stretches the lower clocks' times instead, so that they take up less of the slack.
 *
 * Margins are enough while changes are quick. Where they leave much energy unsaved, the search is
 * made again with each plan fitted to the changes by switching.c, and the better result wins.
 */
#include "plan/planner.h"

#include <math.h>

#include "plan/exact.h"
#include "plan/pruning.h"
#include "plan/rounding.h"
#include "plan/switching.h"

enum { DOUBLINGS = 16, SMALL_GRAPH_OPS = 128, SPARE_POINTS = 100 };

#define GOLDEN_RATIO 1.6180339887 /* the fractions of its multiples spread most evenly */
#define STRETCH_PER_MARGIN 20     /* slack is typically a twentieth of a step */
#define SLOW_CHANGE 0.1           /* of the time from one operation to the next */

struct effort {
    int dives;     /* in rounding */
    int halvings;  /* of the margin */
    double loss;   /* the share of energy above the bound from which plans are fitted */
    int exact_ops; /* the largest graph to search exactly */
    long pruning_work;
};

static const struct effort thorough = {
    .dives = 4,
    .halvings = 5,
    .loss = 0.005,
    .exact_ops = EXACT_OPS_MAX,
    .pruning_work = 1000000,
};
static const struct effort brisk = {.halvings = 3, .loss = 0.01};

struct planner {
    struct judge judge;
    struct effort effort;
    struct relaxation relaxation;
    bool fitting;
};

static bool relax(const struct planner *planner, const struct profile *profile, struct arena *arena,
                  struct relaxation *relaxation, struct error *error)
{
    const struct judge *judge = &planner->judge;
    double time_price_w = judge->goal.held ? 0 : pipeline_idle_w(judge->pipeline);

    return relaxation_create(judge->pipeline->graph, profile, time_price_w, arena, relaxation,
                             error);
}

/* Makes the trial plan from a solution within `limit_s`. */
static bool make_trial(struct planner *planner, const struct profile *profile,
                       struct relaxation *relaxation, double limit_s, struct error *error)
{
    struct pipeline pipeline = *planner->judge.pipeline;

    pipeline.profile = profile;
    relaxation_solve(relaxation, limit_s);
    if (!planner->fitting)
        return round_relaxation(relaxation, planner->effort.dives, planner->judge.trial, error);
    return fit_to_switching(&pipeline, relaxation, limit_s, planner->judge.goal.jitter.change,
                            planner->judge.trial, error);
}

/* Solves with a margin, a share of the deadline, and considers the result. */
static bool attempt(struct planner *planner, double margin, double *late, struct error *error)
{
    SCRATCH(scratch);
    const struct profile *profile = planner->judge.pipeline->profile;
    double deadline_s = planner->judge.goal.deadline_s;
    double advance = clamp(1 - planner->judge.baseline.time_s / deadline_s, 0, margin);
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
    *late = judge_trial(&planner->judge);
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

static void try_exact_plan(struct planner *planner)
{
    struct judge *judge = &planner->judge;
    double limit_s = judge->goal.deadline_s - judge->pipeline->profile->overhead_s;
    double gap_j = judge->best->cost.energy_j - judge->best->lower_bound_j;

    if (search_exactly(&planner->relaxation, limit_s, gap_j, judge->trial))
        judge_trial(judge);
}

/* Quick changes leave fitting little to gain, which is worth having only where it comes cheap. */
static bool is_worth_fitting(const struct planner *planner)
{
    const struct pipeline *pipeline = planner->judge.pipeline;
    const struct plan *best = planner->judge.best;
    double beat_s = best->baseline.time_s / graph_longest_rank(pipeline->graph);
    bool wasteful = best->cost.energy_j > (1 + planner->effort.loss) * best->lower_bound_j;
    bool slow = pipeline->switch_s > SLOW_CHANGE * beat_s;

    return pipeline->graph->ranks == 1 ||
           (wasteful && (slow || pipeline->graph->count <= SMALL_GRAPH_OPS));
}

static bool allow_for_switching(struct planner *planner, struct error *error)
{
    planner->fitting = is_worth_fitting(planner);
    if (planner->fitting && !search_margin(planner, error))
        return false;
    drop_changes(&planner->judge, planner->effort.pruning_work);
    return true;
}

static bool search(struct planner *planner, struct error *error)
{
    const struct pipeline *pipeline = planner->judge.pipeline;

    if (pipeline->graph->ranks == 1)
        try_single_clocks(&planner->judge);
    planner->fitting = false;
    if (!search_margin(planner, error))
        return false;
    if (pipeline->switch_s > 0)
        return allow_for_switching(planner, error);
    if (pipeline->graph->count <= planner->effort.exact_ops)
        try_exact_plan(planner);
    return true;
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
    struct planner *planner = NEW(arena, struct planner, 1);

    if (!planner) {
        error_set(error, false, "out of memory");
        return NULL;
    }
    planner->effort = thorough;
    return judge_create(pipeline, goal, arena, &planner->judge, error) &&
                   relax(planner, pipeline->profile, arena, &planner->relaxation, error)
               ? planner
               : NULL;
}

double planner_bound_j(struct planner *planner, double deadline_s)
{
    const struct judge *judge = &planner->judge;
    double overhead_s = judge->pipeline->profile->overhead_s;

    return relaxation_solve(&planner->relaxation, deadline_s - overhead_s) +
           pipeline_idle_w(judge->pipeline) * (judge->goal.held ? deadline_s : overhead_s);
}

bool planner_solve(struct planner *planner, double deadline_s, struct arena *arena,
                   struct plan *plan, struct error *error)
{
    double shortest_s = planner->relaxation.shortest_s + planner->relaxation.menus.overhead_s;

    if (!judge_open(&planner->judge, deadline_s, arena, plan, error))
        return false;
    plan->lower_bound_j = planner_bound_j(planner, deadline_s);
    if (shortest_s <= deadline_s * (1 + 1e-9) && !search(planner, error))
        return false;
    return isfinite(plan->cost.energy_j) ||
           refuse(error, "no clocks finish a step within %.7g s (top clocks take %.7g s)",
                  deadline_s, plan->baseline.time_s);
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
    double fastest_s = planner->judge.baseline.time_s;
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
