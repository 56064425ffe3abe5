/*
 * The solver knows nothing of slow clock changes or of noise, and both lengthen a step that has no
 * slack left. So an evaluator runs each of its plans through the timeline with both, and the
 * planner searches for the least margin that meets the deadline there.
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
#include "plan/rounding.h"
#include "plan/switching.h"

struct evaluator {
    const struct pipeline *pipeline;
    struct goal goal;
    struct cost baseline;
    int *top_mhz;
    int *candidate; /* for the caller to fill */
    struct plan *best;

    struct timeline timeline;
    struct op_noise *noise; /* the draws of noise, one after another; NULL without jitter */
    double noise_s;         /* what they add to the baseline's step */
    long work;              /* the number of operations simulated so far */
};

enum { NOISE_DRAWS = 16 };

#define TIME_TOLERANCE 5e-10

/* Log-normal, with a mean of one. */
static double factor_at(double deviation, double normal)
{
    double variance = log1p(square(deviation));

    return exp(sqrt(variance) * normal - variance / 2);
}

/* Noise does not average out in so few draws, so each second draw mirrors the one before. */
static struct op_noise *draw_noise(const struct graph *graph, struct jitter jitter,
                                   struct arena *arena)
{
    struct op_noise *noise = NEW(arena, struct op_noise, graph->count * NOISE_DRAWS), *next = noise;

    for (int draw = 0; noise && draw < NOISE_DRAWS; draw++) {
        struct random random = random_stream(0, (uint64_t)draw / 2);
        double sign = draw % 2 ? -1 : 1, of_rank = 1;

        for (int op = 0; op < graph->count; op++, next++) {
            if (graph_previous(graph, op) < 0)
                of_rank = factor_at(jitter.rank, sign * random_normal(&random));
            next->op = of_rank * factor_at(jitter.op, sign * random_normal(&random));
            next->change = factor_at(jitter.change, sign * random_normal(&random));
        }
    }
    return noise;
}

static double noisy_time_s(struct evaluator *evaluator, const int *core_mhz)
{
    const struct op_noise *noise = evaluator->noise;
    double total_s = 0;

    for (int draw = 0; draw < NOISE_DRAWS; draw++, noise += evaluator->pipeline->graph->count)
        total_s += timeline_run(&evaluator->timeline, evaluator->pipeline, core_mhz, noise).time_s;
    evaluator->work += (long)NOISE_DRAWS * evaluator->pipeline->graph->count;
    return total_s / NOISE_DRAWS;
}

/* The energy that a held step of `time_s` uses while it waits for its deadline. */
static double held_j(const struct evaluator *evaluator, double time_s)
{
    const struct goal *goal = &evaluator->goal;

    return goal->held ? pipeline_idle_w(evaluator->pipeline) * greater(goal->deadline_s - time_s, 0)
                      : 0;
}

/* Returns the lateness as a share of the deadline. */
static double lateness(const struct evaluator *evaluator, double time_s)
{
    return time_s / evaluator->goal.deadline_s - 1 - TIME_TOLERANCE;
}

static bool evaluator_create(const struct pipeline *pipeline, struct goal goal, struct arena *arena,
                             struct evaluator *evaluator, struct error *error)
{
    const struct graph *graph = pipeline->graph;

    if (!profile_covers(pipeline->profile, graph, error))
        return false;
    *evaluator = (struct evaluator){
        .pipeline = pipeline,
        .goal = goal,
        .top_mhz = top_clocks(pipeline, arena),
        .candidate = NEW(arena, int, graph->count),
    };
    if (goal.jitter.op + goal.jitter.change + goal.jitter.rank > 0)
        evaluator->noise = draw_noise(graph, goal.jitter, arena);
    if (!timeline_create(graph, arena, &evaluator->timeline, error))
        return false;

    evaluator->baseline = timeline_run(&evaluator->timeline, pipeline, evaluator->top_mhz, NULL);
    if (evaluator->noise)
        evaluator->noise_s =
            noisy_time_s(evaluator, evaluator->top_mhz) - evaluator->baseline.time_s;
    return true;
}

/* Starts `best` at top clocks, for a new deadline. If those miss it, its energy is INFINITY. */
static bool evaluator_start(struct evaluator *evaluator, double deadline_s, struct arena *arena,
                            struct plan *best, struct error *error)
{
    struct cost baseline = evaluator->baseline;

    evaluator->goal.deadline_s = deadline_s;
    evaluator->best = best;

    double held_baseline_j = baseline.energy_j + held_j(evaluator, baseline.time_s);
    *best = (struct plan){
        .core_mhz = CLONE(arena, evaluator->top_mhz, evaluator->pipeline->graph->count),
        .baseline = baseline,
        .cost = {baseline.time_s,
                 lateness(evaluator, baseline.time_s) <= 0 ? held_baseline_j : INFINITY},
        .held_baseline_j = held_baseline_j,
    };
    return best->core_mhz || fail_memory(error);
}

static struct cost run_candidate(struct evaluator *evaluator)
{
    struct cost cost =
        timeline_run(&evaluator->timeline, evaluator->pipeline, evaluator->candidate, NULL);

    evaluator->work += evaluator->pipeline->graph->count;
    cost.energy_j += held_j(evaluator, cost.time_s);
    return cost;
}

static double keep_if_best(struct evaluator *evaluator, struct cost cost)
{
    double late =
        lateness(evaluator, evaluator->noise
                                ? noisy_time_s(evaluator, evaluator->candidate) - evaluator->noise_s
                                : cost.time_s);

    if (late <= 0 && cost.energy_j < evaluator->best->cost.energy_j) {
        evaluator->best->cost = cost;
        memcpy(evaluator->best->core_mhz, evaluator->candidate,
               (size_t)evaluator->pipeline->graph->count * sizeof *evaluator->candidate);
    }
    return late;
}

/* Keeps the candidate if it is on time and the cheapest yet. Returns by what share it is late. */
static double evaluate(struct evaluator *evaluator)
{
    return keep_if_best(evaluator, run_candidate(evaluator));
}

/* Like evaluate(), but rejects early. Returns whether the candidate is kept. */
static bool accept_if_better(struct evaluator *evaluator)
{
    struct cost cost = run_candidate(evaluator);

    return cost.energy_j < evaluator->best->cost.energy_j &&
           lateness(evaluator, cost.time_s) <= 0 && keep_if_best(evaluator, cost) <= 0;
}

/* Tries each clock of the first operation's curve for the whole step. */
static void try_single_clocks(struct evaluator *evaluator)
{
    const struct graph *graph = evaluator->pipeline->graph;
    const struct curve *curve = profile_curve(evaluator->pipeline->profile, graph->ops[0]);

    for (int i = 0; i < curve->count; i++) {
        hold_one_clock(evaluator->pipeline, curve->points[i].core_mhz, evaluator->candidate);
        accept_if_better(evaluator);
    }
}

/* Tries the best plan with the operations from `first` to `last` at the clock of `neighbour`. */
static bool try_merging(struct evaluator *evaluator, int first, int last, int neighbour)
{
    const struct graph *graph = evaluator->pipeline->graph;
    const int *core_mhz = evaluator->best->core_mhz;

    memcpy(evaluator->candidate, core_mhz, (size_t)graph->count * sizeof *core_mhz);
    for (int op = first; op <= last; op++) {
        const struct curve *curve = profile_curve(evaluator->pipeline->profile, graph->ops[op]);

        if (!curve_has_clock(curve, core_mhz[neighbour]))
            return false;
        evaluator->candidate[op] = core_mhz[neighbour];
    }
    return accept_if_better(evaluator);
}

/*
 * Gives each run of equal clocks in the best plan a neighbour's clock, until that saves no more.
 * Each try simulates a whole step, so in a graph of more than a few hundred operations `most_work`
 * leaves some changes untried.
 */
static void drop_changes(struct evaluator *evaluator, long most_work)
{
    const struct graph *graph = evaluator->pipeline->graph;
    const int *core_mhz = evaluator->best->core_mhz;
    long work_limit = evaluator->work + most_work;

    for (bool merged = true; merged;) {
        merged = false;
        for (int first = 0, last = 0; first < graph->count && evaluator->work < work_limit;
             first = ++last) {
            while (!graph_is_last(graph, last) && core_mhz[last + 1] == core_mhz[first])
                last++;
            merged |=
                (graph_previous(graph, first) >= 0 &&
                 try_merging(evaluator, first, last, first - 1)) ||
                (!graph_is_last(graph, last) && try_merging(evaluator, first, last, last + 1));
        }
    }
}

#define NOTCH 0.97 /* of a clock, to which it is lowered in one try */

/* Tries the best plan with the highest clocks from `first` up to `end` a little lower. */
static bool try_lowering(struct evaluator *evaluator, int first, int end)
{
    const struct graph *graph = evaluator->pipeline->graph;
    int *core_mhz = evaluator->candidate, highest_mhz = 0;

    memcpy(core_mhz, evaluator->best->core_mhz, (size_t)graph->count * sizeof *core_mhz);
    for (int op = first; op < end; op++)
        highest_mhz = max_int(highest_mhz, core_mhz[op]);
    for (int op = first; op < end; op++) {
        const struct curve *curve = profile_curve(evaluator->pipeline->profile, graph->ops[op]);
        int at = 0;

        while (at + 1 < curve->count && curve->points[at].core_mhz > NOTCH * highest_mhz)
            at++;
        core_mhz[op] = min_int(core_mhz[op], curve->points[at].core_mhz);
    }
    return accept_if_better(evaluator);
}

/*
 * Where changes outlast operations, one margin for the whole step leaves most ranks with slack. So
 * runs of operations are lowered in turn, from whole ranks to pairs, until that saves no more.
 */
static void use_up_slack(struct evaluator *evaluator, long most_work)
{
    const struct graph *graph = evaluator->pipeline->graph;
    long work_limit = evaluator->work + most_work;

    for (bool lowered = true; lowered;) {
        lowered = false;
        for (int length = graph_longest_rank(graph); length > 1; length = length * 2 / 3)
            for (int first = 0; first < graph->count && evaluator->work < work_limit;
                 first += max_int(length / 4, 1))
                lowered |=
                    try_lowering(evaluator, first,
                                 min_int(first + length, graph->first[graph->rank[first] + 1]));
    }
}

enum { DOUBLINGS = 16, SMALL_GRAPH_OPS = 128, SPARE_POINTS = 100 };

#define GOLDEN_RATIO 1.6180339887 /* the fractions of its multiples spread most evenly */
#define STRETCH_PER_MARGIN 20     /* slack is typically a twentieth of a step */
#define SLOW_CHANGE 0.1           /* of the time from one operation to the next */

struct effort {
    int dives;     /* see round_relaxation */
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
static const struct effort quick = {.halvings = 3, .loss = 0.01};

struct planner {
    struct evaluator evaluator;
    struct effort effort;
    struct relaxation relaxation;
    bool fitting;
};

static bool relax(const struct planner *planner, const struct profile *profile, struct arena *arena,
                  struct relaxation *relaxation, struct error *error)
{
    const struct evaluator *evaluator = &planner->evaluator;
    double time_price_w = evaluator->goal.held ? 0 : pipeline_idle_w(evaluator->pipeline);

    return relaxation_create(evaluator->pipeline->graph, profile, time_price_w, arena, relaxation,
                             error);
}

/* Solves with a margin, a share of the deadline, and considers the result. */
static bool attempt(struct planner *planner, double margin, double *late, struct error *error)
{
    SCRATCH(scratch);
    struct evaluator *evaluator = &planner->evaluator;
    struct pipeline pipeline = *evaluator->pipeline;
    double deadline_s = evaluator->goal.deadline_s;
    double advance = clamp(1 - evaluator->baseline.time_s / deadline_s, 0, margin);
    double limit_s = deadline_s * (1 - advance) - pipeline.profile->overhead_s;
    struct relaxation *relaxation = &planner->relaxation, stretched;
    struct profile copy;

    if (margin > advance) {
        if (!profile_stretch(pipeline.profile, STRETCH_PER_MARGIN * (margin - advance), &scratch,
                             &copy, error) ||
            !relax(planner, &copy, &scratch, &stretched, error))
            return false;
        pipeline.profile = &copy;
        relaxation = &stretched;
    }
    relaxation_solve(relaxation, limit_s);
    if (planner->fitting
            ? !fit_to_switching(&pipeline, relaxation, limit_s, evaluator->goal.jitter.change,
                                evaluator->candidate, error)
            : !round_relaxation(relaxation, planner->effort.dives, evaluator->candidate, error))
        return false;
    *late = evaluate(evaluator);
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
    struct evaluator *evaluator = &planner->evaluator;
    double limit_s = evaluator->goal.deadline_s - evaluator->pipeline->profile->overhead_s;
    double gap_j = evaluator->best->cost.energy_j - evaluator->best->lower_bound_j;

    if (search_exactly(&planner->relaxation, limit_s, gap_j, evaluator->candidate))
        evaluate(evaluator);
}

/* With quick changes, fitting gains little, so it is done only for small graphs. */
static bool is_worth_fitting(const struct planner *planner)
{
    const struct pipeline *pipeline = planner->evaluator.pipeline;
    const struct plan *best = planner->evaluator.best;
    double op_s = best->baseline.time_s / graph_longest_rank(pipeline->graph);
    bool wasteful = best->cost.energy_j > (1 + planner->effort.loss) * best->lower_bound_j;
    bool slow = pipeline->switch_s > SLOW_CHANGE * op_s;

    return pipeline->graph->ranks == 1 ||
           (wasteful && (slow || pipeline->graph->count <= SMALL_GRAPH_OPS));
}

static bool search(struct planner *planner, struct error *error)
{
    const struct pipeline *pipeline = planner->evaluator.pipeline;

    if (pipeline->graph->ranks == 1)
        try_single_clocks(&planner->evaluator);
    planner->fitting = false;
    if (!search_margin(planner, error))
        return false;
    if (pipeline->switch_s > 0) {
        planner->fitting = is_worth_fitting(planner);
        if (planner->fitting && !search_margin(planner, error))
            return false;
        drop_changes(&planner->evaluator, planner->effort.pruning_work);
        if (pipeline->graph->ranks > 1 && pipeline_settling_s(pipeline) > 0)
            use_up_slack(&planner->evaluator, planner->effort.pruning_work);
    } else if (pipeline->graph->count <= planner->effort.exact_ops) {
        try_exact_plan(planner);
    }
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
    return evaluator_create(pipeline, goal, arena, &planner->evaluator, error) &&
                   relax(planner, pipeline->profile, arena, &planner->relaxation, error)
               ? planner
               : NULL;
}

double planner_bound_j(struct planner *planner, double deadline_s)
{
    const struct evaluator *evaluator = &planner->evaluator;
    double overhead_s = evaluator->pipeline->profile->overhead_s;

    return relaxation_solve(&planner->relaxation, deadline_s - overhead_s) +
           pipeline_idle_w(evaluator->pipeline) * (evaluator->goal.held ? deadline_s : overhead_s);
}

bool planner_solve(struct planner *planner, double deadline_s, struct arena *arena,
                   struct plan *plan, struct error *error)
{
    double shortest_s = planner->relaxation.shortest_s + planner->relaxation.pareto.overhead_s;

    if (!evaluator_start(&planner->evaluator, deadline_s, arena, plan, error))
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
    planner->effort = quick;
    if (!add_point(planner, INFINITY, frontier, error))
        return false;

    /* The curve bends most near its fast end, so the points lie closer there. */
    double fastest_s = planner->evaluator.baseline.time_s;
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
