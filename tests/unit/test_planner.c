#include "support/support.h"

#include <math.h>

#include "base/random.h"
#include "plan/planner.h"
#include "plan/relaxation.h"
#include "plan/schedule.h"

struct job {
    struct graph graph;
    struct profile profile;
    struct pipeline pipeline;
    struct timeline timeline;
};

/* `roughness` makes the curves neither convex nor even monotonic, as measured ones are. */
static void make_job(struct job *job, int stages, int microbatches, int clocks, double roughness,
                     struct random *random, struct arena *arena)
{
    struct error error;

    assert_ok(graph_1f1b(stages, microbatches, arena, &job->graph, &error), &error);
    assert_ok(profile_create(stages, arena, &job->profile, &error), &error);
    assert_ok(timeline_create(&job->graph, arena, &job->timeline, &error), &error);
    job->pipeline = (struct pipeline){.graph = &job->graph, .profile = &job->profile};
    job->profile.idle_w = 80;
    for (int stage = 0; stage < stages; stage++)
        for (int pass = FORWARD; pass <= BACKWARD; pass++) {
            struct curve *curve = &job->profile.curves[stage][pass];
            double top_s = 0.05 * (1 + pass) * (1 + 10 * roughness * random_uniform(random));

            *curve = (struct curve){NEW(arena, struct point, clocks), clocks};
            for (int i = 0; i < clocks; i++) {
                int mhz = 1400 - 500 * i / clocks;
                double time_s = top_s * 1400 / mhz * (1 + roughness * random_normal(random));
                double power_w =
                    (120 + 300 * pow(mhz / 1400.0, 3)) * (1 + roughness * random_normal(random));
                curve->points[i] = (struct point){time_s, time_s * power_w, mhz};
            }
        }
}

static struct cost baseline_of(const struct job *job)
{
    struct error error;
    struct cost cost;

    assert_ok(plan_baseline(&job->pipeline, &cost, &error), &error);
    return cost;
}

/* The planner's plain twin: tries every plan. */
static double brute_force_j(struct job *job, struct goal goal, int clocks)
{
    const struct graph *graph = &job->graph;
    double best_j = INFINITY;
    int core_mhz[16];

    for (long plan = lround(pow(clocks, graph->count)); plan-- > 0;) {
        long digits = plan;
        for (int op = 0; op < graph->count; op++, digits /= clocks)
            core_mhz[op] =
                profile_curve(&job->profile, graph->ops[op])->points[digits % clocks].core_mhz;
        struct cost cost = timeline_run(&job->timeline, &job->pipeline, core_mhz, NULL);
        double held_s = goal.held ? goal.deadline_s - cost.time_s : 0;
        if (cost.time_s <= goal.deadline_s * (1 + 1e-12))
            best_j = lesser(best_j, cost.energy_j + held_s * graph->ranks * job->profile.idle_w);
    }
    return best_j;
}

TEST(a_balanced_pipeline_takes_its_textbook_time)
{
    SCRATCH(arena);
    struct job job;

    make_job(&job, 4, 9, 1, 0, &(struct random){0}, &arena);
    job.profile.overhead_s = 0.02;
    double step_s = (9 + 4 - 1) * 0.15 + 0.02, busy_s = 4 * 9 * 0.15;
    assert_near(baseline_of(&job).time_s, step_s, 1e-12);
    assert_near(baseline_of(&job).energy_j, 420 * busy_s + 80 * (4 * step_s - busy_s), 1e-9);
}

TEST(plans_lie_between_brute_force_and_a_little_above)
{
    enum { CASES = 150, CLOCKS = 3 };
    double total_gap = 0;

    for (int seed = 0; seed < CASES; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(2, (uint64_t)seed);
        static const int shapes[][2] = {{2, 2}, {1, 4}, {4, 1}, {2, 2}, {3, 1}};
        struct error error;
        struct plan plan;
        struct job job;

        set_case("seed %d", seed);
        make_job(&job, shapes[seed % 5][0], shapes[seed % 5][1], CLOCKS, 0.03, &random, &arena);
        job.profile.transfer_s = seed % 3 ? 0 : 0.002;
        struct goal goal = {.deadline_s = baseline_of(&job).time_s * (1 + 0.05 * (seed % 11)),
                            .held = seed % 2};
        assert_ok(plan_pipeline(&job.pipeline, goal, &arena, &plan, &error), &error);

        double best_j = brute_force_j(&job, goal, CLOCKS);
        assert_between(plan.cost.time_s, 0, goal.deadline_s * (1 + 1e-9));
        assert_between(plan.lower_bound_j, 0.9 * best_j, best_j + 1e-4);
        assert_between(plan.cost.energy_j, best_j - 1e-9, 1.03 * best_j);
        total_gap += plan.cost.energy_j / best_j - 1;
    }
    assert_between(total_gap / CASES, 0, 0.002);
}

/* The least energy on a menu's hull within `time_s`, from every pair of its points. */
static double hull_energy_j(const struct curve *menu, double time_s)
{
    double least_j = INFINITY;

    for (const struct point *a = menu->points; a < menu->points + menu->count; a++)
        for (const struct point *b = a;
             b < menu->points + menu->count && a->time_s <= time_s + 1e-11; b++) {
            double share = a == b ? 0 : clamp((time_s - a->time_s) / (b->time_s - a->time_s), 0, 1);
            least_j = lesser(least_j, a->energy_j + share * (b->energy_j - a->energy_j));
        }
    return least_j;
}

/* The bound comes from flows, so a schedule that costs the same proves both to be optimal. */
TEST(the_relaxations_own_schedule_attains_its_bound)
{
    for (int seed = 0; seed < 60; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(3, (uint64_t)seed);
        struct relaxation relaxation;
        struct error error;
        struct job job;

        set_case("seed %d", seed);
        make_job(&job, 2 + seed % 6, 1 + seed % 13, 12, seed % 4 ? 0.01 : 0, &random, &arena);
        job.profile.transfer_s = 0.001 * (seed % 2);
        assert_ok(relaxation_create(&job.graph, &job.profile, 0, &arena, &relaxation, &error),
                  &error);

        for (int again = 0; again < 4; again++) {
            double limit_s =
                relaxation.shortest_s * (1 + 0.3 * again * square(random_uniform(&random)));
            double bound_j = relaxation_solve(&relaxation, limit_s), energy_j = 0;
            double *finish_s = job.timeline.finish_s;

            for (int op = 0; op < job.graph.count; op++)
                finish_s[op] = relaxation_finish_s(&relaxation, op);
            for (int op = 0; op < job.graph.count; op++) {
                double start_s = graph_ready_s(&job.graph, op, job.profile.transfer_s, finish_s);
                assert_between(finish_s[op], 0, limit_s + 1e-11);
                energy_j += hull_energy_j(profile_curve(&relaxation.menus, job.graph.ops[op]),
                                          finish_s[op] - start_s);
            }
            assert_near(energy_j, bound_j, 1e-7 * bound_j);
        }
    }
}

TEST(a_pass_runs_at_the_old_clock_until_a_change_acts)
{
    SCRATCH(arena);
    struct job job;

    make_job(&job, 1, 1, 2, 0, &(struct random){0}, &arena);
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
    struct job job;

    make_job(&job, 4, 8, 20, 0.01, &(struct random){4}, &arena);
    struct goal goal = {.deadline_s = baseline_of(&job).time_s * 1.005};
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
    struct job job;

    make_job(&job, 2, 2, 3, 0, &(struct random){0}, &arena);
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
          T(plans_lie_between_brute_force_and_a_little_above),
          T(the_relaxations_own_schedule_attains_its_bound),
          T(a_pass_runs_at_the_old_clock_until_a_change_acts),
          T(slow_changes_and_noise_cost_energy_and_never_the_deadline),
          T(an_impossible_deadline_is_refused), T(a_graph_that_cannot_run_is_refused))
