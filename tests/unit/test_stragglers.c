/* Replicas that turn slow and recover, in virtual time, judged by the simulator's own totals. */
#include "support/virtual_job.h"

static struct comparison runs;
static const struct history *const history = &runs.tuned.history;

enum { RESPONSE_STEPS = 5 };

/* From step `first` until `end`, again after every `period` if there is one. */
static struct {
    int gpu, gpus;
    int first, end, period;
    double extra; /* on top of a fifth */
} slow;

static void straggle(int step, struct work *work)
{
    if (slow.period && step >= slow.first)
        step = slow.first + (step - slow.first) % slow.period;
    for (int i = 0; step >= slow.first && step < slow.end && i < slow.gpus; i++)
        work->load[slow.gpu + i] = 1.2 + slow.extra;
}

static void run_with_straggler(struct scenario *scenario, int gpu, int gpus, int first, int end)
{
    slow.gpu = gpu, slow.gpus = gpus, slow.first = first, slow.end = end;
    scenario->shape_work = straggle;
    job_compare(scenario, &runs);
    slow.period = 0;
    slow.extra = 0;
    assert_int_equal(runs.tuned.obstacles, 0);
    assert_int_equal(runs.tuned.locked_gpus, 0);
}

static struct scenario three_pipelines(uint64_t seed)
{
    struct scenario scenario = scenario_default(seed);

    scenario.setup.gpus = 12;
    scenario.stages = 4;
    return scenario;
}

/* The fifth step after each change is already as good as it will get. */
static void assert_follows(const struct scenario *scenario, double least_saving)
{
    int behind = slow.first + RESPONSE_STEPS - 1, free = slow.end + RESPONSE_STEPS - 1;
    double usual = true_saving(&runs, history->first_planned_step, slow.first);
    double saving = true_saving(&runs, behind, slow.end);

    assert_between(saving, least_saving, 1);
    assert_near(true_saving(&runs, behind, behind + 1), saving, 0.015);
    assert_near(true_slowdown(&runs, behind, slow.end), 0, 0.001);

    assert_between(true_slowdown(&runs, free, free + 1), 0, scenario->slowdown + 0.015);
    assert_between(true_slowdown(&runs, free, scenario->steps), 0, scenario->slowdown);
    assert_near(true_saving(&runs, free, scenario->steps), usual, 0.01);
    assert_near((double)history->straggling.steps, slow.end - slow.first, RESPONSE_STEPS);
    assert_int_equal(history->recalibrations, 0);
}

TEST(pipelines_follow_a_straggler_within_five_steps_and_return_as_quickly)
{
    for (int replica = 0; replica < 2; replica++) {
        struct scenario scenario = three_pipelines((uint64_t)replica + 1);

        run_with_straggler(&scenario, 4 * replica, 4, 45, 85);
        assert_follows(&scenario, 0.155);
        assert_near(1 - history->straggling.used_j / history->straggling.as_found_j,
                    true_saving(&runs, slow.first + 1, slow.end), 0.01);
    }
}

TEST(loops_do_too)
{
    for (int i = 0; i < 4; i++) {
        struct scenario scenario = scenario_loop((uint64_t)i + 1);

        scenario.slowdown = i % 2 ? 0.05 : 0.005;
        scenario.setup.model = i / 2 ? "h100" : "a100";
        scenario.setup.settling_s = 0;
        run_with_straggler(&scenario, i, 1, 100, 200);
        assert_follows(&scenario, 0.16);
    }
}

TEST(clocks_that_act_late_take_a_few_steps_more)
{
    for (int i = 0; i < 2; i++) {
        struct scenario scenario = scenario_loop((uint64_t)i + 5);

        scenario.slowdown = i ? 0.05 : 0.005;
        scenario.setup.model = "h100";
        run_with_straggler(&scenario, i, 1, 100, 200);
        assert_between(true_saving(&runs, slow.first + 2 * RESPONSE_STEPS, slow.end), 0.15, 1);
        assert_near(true_slowdown(&runs, slow.first + 2 * RESPONSE_STEPS, slow.end), 0, 0.001);
        assert_between(true_slowdown(&runs, history->first_planned_step, scenario.steps), 0,
                       scenario.slowdown);
        assert_int_equal(history->recalibrations, 0);
    }
}

TEST(sixteen_gpt3_pipelines_save_26_percent_behind_one_that_is_20_percent_slow)
{
    SCRATCH(arena);
    struct profile profile;

    read_gpt3_profile(&arena, &profile);
    struct scenario scenario = scenario_gpt3_replicas(&profile, 1);
    scenario.steps = 37;
    run_with_straggler(&scenario, 40, 8, 30, scenario.steps);
    assert_between(true_saving(&runs, slow.first + 4, slow.end), 0.26, 1);
    assert_near(true_slowdown(&runs, slow.first + 4, slow.end), 0, 0.001);
}

TEST(one_slow_gpu_makes_its_pipeline_a_straggler)
{
    struct scenario scenario = three_pipelines(3);

    run_with_straggler(&scenario, 7, 1, 45, 85);
    assert_between(true_saving(&runs, 55, slow.end), 0.13, 1);
    assert_near(true_slowdown(&runs, 50, slow.end), 0, 0.001);
    assert_between(true_slowdown(&runs, slow.end + 4, scenario.steps), 0, scenario.slowdown);
}

TEST(a_replica_that_is_slow_from_the_start_sets_the_pace)
{
    struct scenario scenario = three_pipelines(4);

    run_with_straggler(&scenario, 4, 4, 0, scenario.steps);
    assert_between(true_saving(&runs, 35, scenario.steps), 0.19, 1);
    assert_between(true_slowdown(&runs, 35, scenario.steps), 0, scenario.slowdown);
}

TEST(our_own_slowing_is_never_taken_for_a_straggler)
{
    for (int i = 0; i < 4; i++) {
        struct scenario scenario = i < 3 ? scenario_loop(5) : three_pipelines(5);

        set_case("job %d", i);
        scenario.slowdown = 0.2;
        scenario.waits_in_forward = i == 1;
        scenario.faults[0] = i == 2 ? "slow-lock,gpu=1" : NULL;
        job_compare(&scenario, &runs);
        assert_int_equal(history->straggling.steps, 0);
        assert_between(true_slowdown(&runs, history->first_planned_step, scenario.steps), 0.05,
                       0.2);
    }
}

/* Each slowed replica then lengthens the straggler's passes, which could go on for ever. */
TEST(nor_when_replicas_wait_for_each_other_inside_their_passes)
{
    struct scenario scenario = scenario_loop(6);

    scenario.slowdown = 0.05;
    scenario.waits_in_forward = true;
    run_with_straggler(&scenario, 2, 1, 100, 200);
    assert_between(true_saving(&runs, 105, 200), 0.1, 1);
    assert_near(true_slowdown(&runs, 105, 200), 0, 0.005);
    assert_between(true_slowdown(&runs, 205, scenario.steps), 0, scenario.slowdown);
    assert_near((double)history->straggling.steps, 100, RESPONSE_STEPS);
}

/*
 * Each recovery costs the steps that were ordered before it was seen, and pacing stops to make that
 * up.
 */
TEST(a_straggler_that_comes_and_goes_costs_little_time)
{
    for (int i = 0; i < 8; i++) {
        struct scenario scenario = scenario_loop(7);
        int length = 1 << i / 2;

        scenario.slowdown = i % 2 ? 0.05 : 0.005;
        set_case("slow for %d steps in 20", length);
        scenario.steps = 1000;
        slow.period = 20;
        slow.extra = i % 3 * 0.4;
        run_with_straggler(&scenario, 1, 1, 100, 100 + length);
        assert_between(true_slowdown(&runs, 500, scenario.steps), 0, scenario.slowdown + 0.001);
    }
}

TEST(so_does_a_long_pass_where_the_plan_has_spent_the_slack)
{
    struct scenario scenario = scenario_default(8);

    scenario.forward_s = 0.02;
    scenario.steps = 700;
    slow.period = 10;
    slow.extra = 0.3;
    run_with_straggler(&scenario, 1, 1, 50, 51);
    assert_between(true_slowdown(&runs, 350, scenario.steps), 0, scenario.slowdown + 0.001);
    assert_contains(runs.tuned.said, "slow steps come and go");
    assert_between(history->lost_s, 1, 5);
}

TEST(a_straggler_that_recovers_during_the_probes_leaves_no_false_profile)
{
    struct scenario scenario = scenario_loop(9);

    slow.extra = 0.8;
    run_with_straggler(&scenario, 1, 1, 0, 14);
    assert_between(true_slowdown(&runs, history->first_planned_step, scenario.steps), 0,
                   scenario.slowdown);
    assert_int_equal(history->recalibrations, 1);
}

TEST(one_that_never_recovers_becomes_the_baseline)
{
    struct scenario scenario = scenario_loop(10);

    scenario.steps = 1400;
    run_with_straggler(&scenario, 1, 1, 100, scenario.steps);
    assert_near((double)history->straggling.steps, 1000, RESPONSE_STEPS);
    assert_int_equal(history->recalibrations, 1);
    assert_between(true_saving(&runs, 1200, scenario.steps), 0.16, 1);
}

RUN_TESTS(T(pipelines_follow_a_straggler_within_five_steps_and_return_as_quickly), T(loops_do_too),
          T(clocks_that_act_late_take_a_few_steps_more),
          T(sixteen_gpt3_pipelines_save_26_percent_behind_one_that_is_20_percent_slow),
          T(one_slow_gpu_makes_its_pipeline_a_straggler),
          T(a_replica_that_is_slow_from_the_start_sets_the_pace),
          T(our_own_slowing_is_never_taken_for_a_straggler),
          T(nor_when_replicas_wait_for_each_other_inside_their_passes),
          T(a_straggler_that_comes_and_goes_costs_little_time),
          T(so_does_a_long_pass_where_the_plan_has_spent_the_slack),
          T(a_straggler_that_recovers_during_the_probes_leaves_no_false_profile),
          T(one_that_never_recovers_becomes_the_baseline))
