/* Plans for a loop, whose last operation hands its clock over to the first. */
#include "support/toy_job.h"

#include <math.h>

/*
 * How far above brute force plans may lie. Where a change outlasts a pass, brute force also finds
 * plans whose changes queue up and drift from step to step. The planner does not look for those.
 */
static const struct {
    double switch_s, mean_gap, worst_gap;
} limits[] = {{0, 1e-9, 1e-9}, {0.005, 0.001, 0.025}, {0.02, 0.001, 0.025}, {0.1, 0.015, 0.05}};

static void make_loop(struct toy *job, int microbatches, int clocks, double roughness,
                      struct random *random, struct arena *arena)
{
    struct curve passes[PASS_COUNT] = {[FORWARD].count = 1, [OPTIMIZER].count = 1};
    struct error error;

    assert_ok(
        graph_loop(&(struct profile){.curves = &passes}, microbatches, arena, &job->graph, &error),
        &error);
    toy_draw_profile(job, clocks, roughness, random, arena);
    job->pipeline.cyclic = true;
}

static double best_single_clock_j(struct toy *job, double deadline_s, struct arena *arena)
{
    const struct curve *clocks = &job->profile.curves[0][FORWARD];
    int *core_mhz = NEW(arena, int, job->graph.count);
    double least_j = INFINITY;

    for (int i = 0; i < clocks->count; i++) {
        for (int op = 0; op < job->graph.count; op++)
            core_mhz[op] = clocks->points[i].core_mhz;
        struct cost cost = toy_run(job, core_mhz);
        least_j = cost.time_s <= deadline_s ? lesser(least_j, cost.energy_j) : least_j;
    }
    return least_j;
}

TEST(the_change_from_the_last_pass_to_the_first_counts)
{
    SCRATCH(arena);
    struct toy job;

    make_loop(&job, 1, 2, 0, &(struct random){0}, &arena);
    const struct point *forward = job.profile.curves[0][FORWARD].points;

    /* The 51 ms optimizer hides only so much of an 80 ms rise. The forward pass has the rest. */
    job.profile.curves[0][OPTIMIZER].points[0].time_s = 0.051;
    job.profile.curves[0][OPTIMIZER].points[1].time_s = 0.051;
    job.pipeline.switch_s = 0.08;
    toy_run(&job, (const int[]){1400, 1400, 1150});
    double late_s = job.timeline.finish_s[0] - forward[0].time_s;
    assert_between(late_s, 1e-3, forward[1].time_s - forward[0].time_s + 1e-12);

    /* One clock throughout needs no change at all. */
    toy_run(&job, (const int[]){1150, 1150, 1150});
    assert_near(job.timeline.finish_s[0], forward[1].time_s, 1e-12);
}

TEST(loops_are_planned_nearly_as_well_as_by_brute_force)
{
    enum { SEEDS = 24, GOALS = 5 };
    static const int clocks_for[] = {[1] = 20, [2] = 7, [3] = 4}; /* so many microbatches */

    for (int i = 0; i < COUNT_OF(limits); i++) {
        double total_gap = 0;

        for (int seed = 0; seed < SEEDS; seed++) {
            SCRATCH(arena);
            struct random random = random_stream(8, (uint64_t)seed);
            int microbatches = 1 + seed % 3;
            struct toy job;

            make_loop(&job, microbatches, clocks_for[microbatches], 0.01, &random, &arena);
            job.pipeline.switch_s = limits[i].switch_s;
            job.profile.overhead_s = 0.01 * (seed % 2);
            struct curve plans = toy_all_plans(&job, &arena);

            for (int j = 0; j < GOALS; j++) {
                set_case("%g s, seed %d, goal %d", limits[i].switch_s, seed, j);
                struct goal goal = {.deadline_s =
                                        toy_baseline(&job).time_s * (1.005 + 0.01 * j * j),
                                    .held = (seed / 2 + j) % 2};
                struct plan plan = toy_plan(&job, goal, &arena);
                double best_j = toy_least_j(&job, &plans, goal);

                assert_between(toy_run(&job, plan.core_mhz).time_s, 0, goal.deadline_s + 1e-9);
                assert_between(plan.cost.energy_j / best_j - 1, -1e-9, limits[i].worst_gap);
                total_gap += plan.cost.energy_j / best_j - 1;
            }
        }
        assert_between(total_gap / (SEEDS * GOALS), -1e-9, limits[i].mean_gap);
    }
}

TEST(no_loop_does_worse_than_its_best_single_clock)
{
    for (int seed = 0; seed < 48; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(9, (uint64_t)seed);
        struct toy job;

        set_case("seed %d", seed);
        make_loop(&job, 1 + seed % 9, 30, 0.01, &random, &arena);
        job.pipeline.switch_s = 0.002 * pow(500, random_uniform(&random));
        struct goal goal = {.deadline_s =
                                toy_baseline(&job).time_s * (1 + 0.1 * random_uniform(&random))};

        assert_between(toy_plan(&job, goal, &arena).cost.energy_j, 0,
                       best_single_clock_j(&job, goal.deadline_s, &arena));
    }
}

TEST(an_optimizer_that_waits_for_memory_gets_a_lower_clock)
{
    SCRATCH(arena);
    struct toy job;

    make_loop(&job, 1, 30, 0, &(struct random){0}, &arena);
    job.pipeline.switch_s = 0.005;
    struct goal goal = {.deadline_s = toy_baseline(&job).time_s * 1.02};
    struct plan plan = toy_plan(&job, goal, &arena);

    assert_in_range(plan.core_mhz[2], 0, min_int(plan.core_mhz[0], plan.core_mhz[1]) - 200);
    assert_between(plan.cost.energy_j, 0,
                   0.95 * best_single_clock_j(&job, goal.deadline_s, &arena));
}

RUN_TESTS(T(the_change_from_the_last_pass_to_the_first_counts),
          T(loops_are_planned_nearly_as_well_as_by_brute_force),
          T(no_loop_does_worse_than_its_best_single_clock),
          T(an_optimizer_that_waits_for_memory_gets_a_lower_clock))
