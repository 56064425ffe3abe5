#include "support/toy_job.h"

#include <math.h>

#include "plan/budget.h"
#include "plan/files/schedule_file.h"
#include "plan/rounding.h"

/* One of each kind of schedule, small enough to try every plan. */
static const struct shape {
    const char *name, *rows; /* a name of the command line's, or the rows of a file */
    int stages, microbatches, clocks;
} shapes[] = {
    {"1f1b", NULL, 2, 2, 3},
    {"gpipe", NULL, 2, 2, 3},
    {"interleaved", NULL, 4, 2, 2},
    {"zero-bubble", "0F0,0F1,0I0,0W0,0I1,0W1\n1F0,1I0,1F1,1I1,1W0,1W1", .clocks = 2},
    {"ZBV", "0F0,3F0,3I0,3W0,0I0,0W0\n1F0,2F0,2I0,1I0,2W0,1W0", .clocks = 2},
    {"DualPipeV", "0F0,0F1,0B0,0I1,0W1\n1F0,(1F1;1B0)OVERLAP_F_B,1I1,1W1", .clocks = 3},
};

static void make_shape(struct toy *job, const struct shape *shape, struct random *random,
                       struct arena *arena)
{
    struct schedule_choice choice = {.name = shape->name};
    struct error error;
    struct path file;

    if (shape->rows) {
        file = scratch_text("schedule.csv", shape->rows);
        choice.name = file.text;
    }
    assert_ok(schedule_load(choice, shape->stages, shape->microbatches, arena, &job->graph, &error),
              &error);
    toy_draw_profile(job, shape->clocks, 0.03, random, arena);
}

TEST(a_balanced_pipeline_takes_its_textbook_time)
{
    SCRATCH(arena);
    struct toy job;

    toy_make_1f1b(&job, 4, 9, 1, 0, &(struct random){0}, &arena);
    job.profile.overhead_s = 0.02;
    double step_s = (9 + 4 - 1) * 0.15 + 0.02, busy_s = 4 * 9 * 0.15;
    assert_near(toy_baseline(&job).time_s, step_s, 1e-12);
    assert_near(toy_baseline(&job).energy_j, 420 * busy_s + 80 * (4 * step_s - busy_s), 1e-9);
}

/* The plan that a graph too large for an exact search would get. */
static struct curve rounded_plan(struct toy *job, struct goal goal, struct arena *arena)
{
    double time_price_w = goal.held ? 0 : job->graph.ranks * job->profile.idle_w;
    int *core_mhz = NEW(arena, int, job->graph.count);
    struct relaxation relaxation;
    struct error error;

    assert_ok(
        relaxation_create(&job->graph, &job->profile, time_price_w, arena, &relaxation, &error),
        &error);
    relaxation_solve(&relaxation, goal.deadline_s);
    assert_ok(round_relaxation(&relaxation, 4, core_mhz, &error), &error);
    struct cost cost = toy_run(job, core_mhz);
    return (struct curve){CLONE(arena, &((struct point){cost.time_s, cost.energy_j, 0}), 1), 1};
}

TEST(rounding_alone_lies_between_brute_force_and_a_little_above)
{
    enum { CASES = 150, CLOCKS = 3 };
    double total_gap = 0;

    for (int seed = 0; seed < CASES; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(2, (uint64_t)seed);
        static const int sizes[][2] = {{2, 2}, {1, 4}, {4, 1}, {2, 2}, {3, 1}};
        struct error error;
        struct plan plan;
        struct toy job;

        set_case("seed %d", seed);
        toy_make_1f1b(&job, sizes[seed % 5][0], sizes[seed % 5][1], CLOCKS, 0.03, &random, &arena);
        job.profile.transfer_s = seed % 3 ? 0 : 0.002;
        struct goal goal = {.deadline_s = toy_baseline(&job).time_s * (1 + 0.05 * (seed % 11)),
                            .held = seed % 2};
        assert_ok(plan_pipeline(&job.pipeline, goal, &arena, &plan, &error), &error);

        struct curve plans = toy_all_plans(&job, &arena);
        double best_j = toy_least_j(&job, &plans, goal);
        assert_between(plan.cost.time_s, 0, goal.deadline_s * (1 + 1e-9));
        assert_between(plan.lower_bound_j, 0.9 * best_j, best_j + 1e-4);
        assert_near(plan.cost.energy_j, best_j, 1e-9);

        struct curve rounded = rounded_plan(&job, goal, &arena);
        double rounded_j = toy_least_j(&job, &rounded, goal);
        assert_between(rounded_j, best_j - 1e-9, 1.03 * best_j);
        total_gap += rounded_j / best_j - 1;
    }
    assert_between(total_gap / CASES, 0, 0.002);
}

TEST(every_kind_of_schedule_is_planned_as_well_as_by_brute_force)
{
    enum { SEEDS = 8, GOALS = 6 };

    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++)
        for (int seed = 0; seed < SEEDS; seed++) {
            SCRATCH(arena);
            struct random random = random_stream(5, (uint64_t)seed);
            struct toy job;

            make_shape(&job, shape, &random, &arena);
            job.profile.transfer_s = 0.002 * (seed % 2);
            struct curve plans = toy_all_plans(&job, &arena);

            for (int i = 0; i < GOALS; i++) {
                set_case("%s, seed %d, goal %d", shape->name, seed, i);
                struct goal goal = {.deadline_s = toy_baseline(&job).time_s * (1 + 0.01 * i * i),
                                    .held = (seed / 2 + i) % 2};
                struct plan plan = toy_plan(&job, goal, &arena);
                double best_j = toy_least_j(&job, &plans, goal);

                assert_between(toy_run(&job, plan.core_mhz).time_s, 0, goal.deadline_s + 1e-9);
                assert_between(plan.lower_bound_j, 0.9 * best_j, best_j + 1e-4);
                assert_near(plan.cost.energy_j, best_j, 1e-9);
            }
        }
}

static double fastest_within_s(const struct curve *plans, double power_w)
{
    double least_s = INFINITY;

    for (const struct point *plan = plans->points; plan < plans->points + plans->count; plan++)
        if (plan->energy_j <= power_w * plan->time_s)
            least_s = lesser(least_s, plan->time_s);
    return least_s;
}

TEST(a_budget_gets_nearly_the_fastest_plan_that_fits)
{
    enum { CASES = 48 };
    double total_gap = 0;

    for (int seed = 0; seed < CASES; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(6, (uint64_t)seed);
        struct error error;
        struct plan plan;
        struct toy job;

        set_case("seed %d", seed);
        make_shape(&job, &shapes[seed % COUNT_OF(shapes)], &random, &arena);
        struct curve plans = toy_all_plans(&job, &arena);
        struct point top = plans.points[0], lowest = plans.points[plans.count - 1];
        double share = random_uniform(&random);
        struct budget budget = {.power_w = share * top.energy_j / top.time_s +
                                           (1 - share) * lowest.energy_j / lowest.time_s};

        assert_ok(plan_budget(&job.pipeline, budget, &arena, &plan, &error), &error);
        struct cost cost = toy_run(&job, plan.core_mhz);
        double best_s = fastest_within_s(&plans, budget.power_w);
        assert_between(cost.energy_j / cost.time_s, 0, budget.power_w);
        assert_between(cost.time_s, best_s, 1.04 * best_s);
        assert_between(plan.lower_bound_j, 0.9 * cost.energy_j, cost.energy_j + 1e-4);
        total_gap += cost.time_s / best_s - 1;
    }
    assert_between(total_gap / CASES, 0, 0.001);
}

TEST(the_curve_runs_from_the_baselines_time_to_the_least_energy)
{
    enum { POINTS = 40 };

    for (int seed = 0; seed < 6; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(7, (uint64_t)seed);
        struct curve curve;
        struct error error;
        struct toy job;

        set_case("seed %d", seed);
        toy_make_1f1b(&job, 3 + seed % 3, 6, 24, 0.005, &random, &arena);
        job.pipeline.switch_s = 0.01 * (seed % 2);
        assert_ok(plan_frontier(&job.pipeline, POINTS, &arena, &curve, &error), &error);
        assert_int_equal(curve.count, POINTS);
        assert_between(curve.points[0].time_s, 0, toy_baseline(&job).time_s + 1e-8);

        for (int i = 0; i < curve.count; i++) {
            struct point point = curve.points[i];
            struct goal goal = {.deadline_s = i + 1 < curve.count ? point.time_s : 1000};
            struct plan alone = toy_plan(&job, goal, &arena);

            assert_between(point.energy_j, alone.lower_bound_j - 1e-4, 1.01 * alone.cost.energy_j);
            assert_true(i == 0 || (point.time_s > curve.points[i - 1].time_s &&
                                   point.energy_j < curve.points[i - 1].energy_j));
        }
    }
}

/* The least energy on a curve's hull within `time_s`, from every pair of its points. */
static double hull_energy_j(const struct curve *curve, double time_s)
{
    double least_j = INFINITY;

    for (const struct point *a = curve->points; a < curve->points + curve->count; a++)
        for (const struct point *b = a;
             b < curve->points + curve->count && a->time_s <= time_s + 1e-11; b++) {
            double share = a == b ? 0 : clamp((time_s - a->time_s) / (b->time_s - a->time_s), 0, 1);
            least_j = lesser(least_j, a->energy_j + share * (b->energy_j - a->energy_j));
        }
    return least_j;
}

/* The bound comes from flows, so a schedule that costs the same proves both to be optimal. */
static void assert_attains_bound(struct toy *job, struct relaxation *relaxation, double limit_s)
{
    double bound_j = relaxation_solve(relaxation, limit_s);
    double energy_j = relaxation->time_price_w * relaxation_end_s(relaxation);
    double *finish_s = job->timeline.finish_s;

    for (int op = 0; op < job->graph.count; op++)
        finish_s[op] = relaxation_finish_s(relaxation, op);
    for (int op = 0; op < job->graph.count; op++) {
        double start_s = graph_ready_s(&job->graph, op, job->profile.transfer_s, finish_s);
        assert_between(finish_s[op], 0, limit_s + 1e-11);
        energy_j += hull_energy_j(pareto_of(relaxation, op), finish_s[op] - start_s);
    }
    assert_near(energy_j, bound_j, 1e-7 * bound_j);
}

TEST(the_relaxations_own_schedule_attains_its_bound)
{
    for (int seed = 0; seed < 60; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(3, (uint64_t)seed);
        struct relaxation relaxation;
        struct error error;
        struct toy job;

        set_case("seed %d", seed);
        toy_make_1f1b(&job, 2 + seed % 6, 1 + seed % 13, 12, seed % 4 ? 0.01 : 0, &random, &arena);
        job.profile.transfer_s = 0.001 * (seed % 2);
        assert_ok(relaxation_create(&job.graph, &job.profile, 0, &arena, &relaxation, &error),
                  &error);

        for (int again = 0; again < 4; again++) {
            double limit_s =
                relaxation.shortest_s * (1 + 0.3 * again * square(random_uniform(&random)));
            assert_attains_bound(&job, &relaxation, limit_s);
        }
    }
}

/* These are long enough to be solved in three segments. */
static const struct schedule long_schedules[] = {
    {SCHEDULE_1F1B, 4, 400, 1},
    {SCHEDULE_GPIPE, 3, 400, 1},
    {SCHEDULE_INTERLEAVED, 4, 200, 2},
};

static void make_long(struct toy *job, int seed, double roughness, struct arena *arena)
{
    struct random random = random_stream(8, (uint64_t)seed);
    struct error error;

    assert_ok(
        schedule_build(long_schedules[seed % COUNT_OF(long_schedules)], arena, &job->graph, &error),
        &error);
    toy_draw_profile(job, 12, roughness, &random, arena);
    job->profile.transfer_s = 0.001 * (seed % 4);
}

TEST(a_long_relaxation_attains_its_bound_at_any_limit)
{
    static const double stretches[] = {1.005, 1, 1.2, 1.05, 3, 1.001};

    for (int seed = 0; seed < 2 * COUNT_OF(long_schedules); seed++) {
        SCRATCH(arena);
        struct relaxation relaxation;
        struct error error;
        struct toy job;

        make_long(&job, seed, 0.03, &arena);
        assert_ok(relaxation_create(&job.graph, &job.profile,
                                    seed % 2 * pipeline_idle_w(&job.pipeline), &arena, &relaxation,
                                    &error),
                  &error);
        for (int i = 0; i < COUNT_OF(stretches); i++) {
            set_case("seed %d, stretch %g", seed, stretches[i]);
            assert_attains_bound(&job, &relaxation, stretches[i] * relaxation.shortest_s);
        }
    }
}

TEST(long_plans_are_on_time_and_near_their_bound)
{
    for (int seed = 0; seed < 2 * COUNT_OF(long_schedules); seed++) {
        SCRATCH(arena);
        struct toy job;

        set_case("seed %d", seed);
        make_long(&job, seed, 0.003, &arena);
        job.pipeline.switch_s = seed == 3 ? 0.002 : 0;
        struct goal goal = {.deadline_s = toy_baseline(&job).time_s * (1 + 0.01 * square(seed % 4)),
                            .held = seed % 2};
        struct plan plan = toy_plan(&job, goal, &arena);

        assert_between(toy_run(&job, plan.core_mhz).time_s, 0, goal.deadline_s * (1 + 1e-9));
        assert_between(plan.cost.energy_j / plan.lower_bound_j, 1 - 1e-7, 1.005);
    }
}

TEST(a_pass_runs_at_the_old_clock_until_a_change_acts)
{
    SCRATCH(arena);
    struct toy job;

    toy_make_1f1b(&job, 1, 1, 2, 0, &(struct random){0}, &arena);
    const struct point *forward = job.profile.curves[0][FORWARD].points;
    const struct point *backward = job.profile.curves[0][BACKWARD].points;

    /* A fifth of the forward pass is done before the clock falls. */
    job.pipeline.switch_s = 0.01;
    struct cost cost = timeline_run(&job.timeline, &job.pipeline, (const int[]){1150, 1150}, NULL);
    assert_near(cost.time_s, 0.01 + 0.8 * forward[1].time_s + backward[1].time_s, 1e-12);
    assert_near(cost.energy_j,
                0.2 * forward[0].energy_j + 0.8 * forward[1].energy_j + backward[1].energy_j, 1e-9);

    /* The rise is asked for early enough that all of the backward pass has it. */
    timeline_run(&job.timeline, &job.pipeline, (const int[]){1150, 1400}, NULL);
    assert_near(job.timeline.finish_s[1] - job.timeline.start_s[1], backward[0].time_s, 1e-12);
}

TEST(slow_changes_and_noise_cost_energy_and_never_the_deadline)
{
    SCRATCH(arena);
    struct plan instant, plan;
    struct error error;
    struct toy job;

    toy_make_1f1b(&job, 4, 8, 20, 0.01, &(struct random){4}, &arena);
    struct goal goal = {.deadline_s = toy_baseline(&job).time_s * 1.005};
    assert_ok(plan_pipeline(&job.pipeline, goal, &arena, &instant, &error), &error);

    for (int ms = 20; ms < 3000; ms *= 5) {
        set_case("%d ms", ms);
        job.pipeline.switch_s = ms / 1e3;
        assert_ok(plan_pipeline(&job.pipeline, goal, &arena, &plan, &error), &error);
        assert_between(timeline_run(&job.timeline, &job.pipeline, plan.core_mhz, NULL).time_s, 0,
                       goal.deadline_s * (1 + 1e-9));
        assert_between(plan.cost.energy_j, instant.cost.energy_j + 1, plan.baseline.energy_j);
    }
    job.pipeline.switch_s = 0;
    goal.jitter.op = 0.01;
    assert_ok(plan_pipeline(&job.pipeline, goal, &arena, &plan, &error), &error);
    assert_between(plan.cost.time_s, 0, goal.deadline_s - 0.002);
}

TEST(an_impossible_deadline_is_refused)
{
    SCRATCH(arena);
    struct error error;
    struct plan plan;
    struct toy job;

    toy_make_1f1b(&job, 2, 2, 3, 0, &(struct random){0}, &arena);
    assert_false(
        plan_pipeline(&job.pipeline, (struct goal){.deadline_s = 0.44}, &arena, &plan, &error));
    assert_contains(error.text, "within 0.44 s (top clocks take 0.45 s)");
}

TEST(a_graph_that_cannot_run_is_refused)
{
    static const struct {
        struct op ops[4];
        const char *message;
    } cases[] = {
        {{{0, BACKWARD, 0}, {0, FORWARD, 0}, {1, FORWARD, 0}, {1, BACKWARD, 0}},
         "the backward of microbatch 0 on stage 0 would wait for ever"},
        {{{0, FORWARD, 0}, {0, FORWARD, 0}, {1, FORWARD, 0}, {1, BACKWARD, 0}}, "runs twice"},
        {{{0, FORWARD, 0}, {0, BACKWARD, 0}, {1, FORWARD, 0}, {1, FORWARD, 1}}, "nothing produces"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        SCRATCH(arena);
        struct graph graph;
        struct error error;

        assert_false(graph_build(cases[i].ops, (const int[]){0, 2, 4}, 2, &arena, &graph, &error));
        assert_contains(error.text, cases[i].message);
    }
}

RUN_TESTS(T(a_balanced_pipeline_takes_its_textbook_time),
          T(rounding_alone_lies_between_brute_force_and_a_little_above),
          T(every_kind_of_schedule_is_planned_as_well_as_by_brute_force),
          T(a_budget_gets_nearly_the_fastest_plan_that_fits),
          T(the_curve_runs_from_the_baselines_time_to_the_least_energy),
          T(the_relaxations_own_schedule_attains_its_bound),
          T(a_long_relaxation_attains_its_bound_at_any_limit),
          T(long_plans_are_on_time_and_near_their_bound),
          T(a_pass_runs_at_the_old_clock_until_a_change_acts),
          T(slow_changes_and_noise_cost_energy_and_never_the_deadline),
          T(an_impossible_deadline_is_refused), T(a_graph_that_cannot_run_is_refused))
