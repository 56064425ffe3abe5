/* `run --kernels` on whole jobs, judged by the simulator's totals. */
#include <math.h>

#include "sim/models.h"
#include "support/virtual_kernels.h"

enum { SETTLED = 170, STEPS = 270, FIRST_CHANGED = 200, CHANGED_EVERY = 5, LAYER_LAUNCHES = 10 };

static struct comparison runs, coarse;
static const struct region_history *const regions = &runs.tuned.history.regions;

static struct scenario hidden_loop(uint64_t seed)
{
    struct scenario scenario = scenario_transformer(1, 1, seed);

    scenario.setup.switch_s = 0.001;
    scenario.hides_passes = true;
    scenario.slowdown = 0.02;
    scenario.steps = STEPS;
    return scenario;
}

static void compare_safely(const struct scenario *scenario, int settled)
{
    job_compare(scenario, &runs);
    assert_between(true_slowdown(&runs, settled, scenario->steps), -0.001, scenario->slowdown);
    assert_int_equal(runs.tuned.obstacles, 0);
    assert_int_equal(runs.tuned.locked_gpus, 0);
    assert_int_equal(runs.tuned.synchronisations, 0);
}

static void check_gain(struct scenario scenario, int settled, double least_gain)
{
    compare_safely(&scenario, settled);
    double saving = true_saving(&runs, settled, scenario.steps);
    assert_near(regions->saving, saving, 0.01);
    assert_true(regions->scheduled > 0 && regions->changes > 0);
    assert_int_equal(regions->mismatched, 0);

    scenario.by_region = false;
    coarse.plain = runs.plain;
    job_run(&scenario, &coarse.tuned);
    assert_between(saving - true_saving(&coarse, settled, scenario.steps), least_gain, 1);
}

TEST(regions_beat_one_clock_by_about_what_was_predicted)
{
    for (int seed = 1; seed <= 2; seed++) {
        check_gain(hidden_loop(seed), SETTLED, 0.004);
        assert_contains(runs.tuned.said, "657 launches timed");
    }
}

TEST(a_pipeline_spends_its_slack_on_regions_and_on_the_memory_clock)
{
    struct scenario scenario = scenario_transformer(4, 1, 1);

    scenario.setup.switch_s = 0.001;
    scenario.memory_clock = true;
    check_gain(scenario, 90, 0.01);
}

TEST(the_switch_time_is_when_kernels_change_speed_and_not_when_the_call_returns)
{
    static const double settlings_s[] = {0, 0.012};

    for (int i = 0; i < COUNT_OF(settlings_s); i++) {
        struct scenario scenario = hidden_loop(1);

        scenario.setup.settling_s = settlings_s[i];
        compare_safely(&scenario, SETTLED);
        assert_between(regions->switch_s, settlings_s[i] + 0.0005, settlings_s[i] + 0.0025);
    }
}

TEST(the_coarser_plan_stays_where_changes_are_too_slow)
{
    struct scenario scenario = hidden_loop(1);

    scenario.setup.switch_s = 0.08;
    compare_safely(&scenario, SETTLED);
    assert_contains(runs.tuned.said, "no regions, as they would not beat one clock");
    assert_int_equal(regions->scheduled, 0);
    assert_between(true_saving(&runs, SETTLED, STEPS), 0.005, 1);

    scenario.setup.switch_s = 0.001;
    scenario.setup.settling_s = 0.3;
    job_run(&scenario, &runs.tuned);
    assert_contains(regions->stop_reason, "no clock change was seen");
    assert_int_equal(regions->scheduled, 0);
}

static bool is_changed(int step)
{
    return step >= FIRST_CHANGED && step % CHANGED_EVERY == 0;
}

/* In Adam's place, and for as long, comes what Adam's low clock would slow by half. */
static void launch_changed(int step, struct op op)
{
    const struct gpu_model *gpu = &gpu_models[GDDR];
    int count;
    const struct ws_sim_kernel *kernels = transformer_pass(op, &count);

    for (int i = 0; i < count; i++) {
        struct ws_sim_kernel heavy = {"heavy",
                                      kernels[i].bytes / gpu->bytes_per_s * gpu->flops_per_s, 0};
        bool replaced = op.pass == OPTIMIZER && is_changed(step);

        assert_int_equal(ws_sim_launch_kernel(NULL, replaced ? &heavy : &kernels[i]), 0);
    }
}

TEST(a_step_with_other_kernels_runs_at_the_safe_clock_and_the_next_has_regions_again)
{
    struct scenario scenario = hidden_loop(1);

    scenario.launch_kernels = launch_changed;
    compare_safely(&scenario, SETTLED);
    assert_in_range(regions->mismatched, 12, (STEPS - FIRST_CHANGED) / CHANGED_EVERY);
    assert_in_range(regions->scheduled, 100, STEPS);
    /*
     * The plan's lowest clock slows arithmetic by 4%, and the region schedule would slow the step
     * by 10%.
     */
    for (int step = FIRST_CHANGED; step < STEPS; step += CHANGED_EVERY)
        assert_between(true_slowdown(&runs, step, step + 1), -0.01, 0.05);
}

static void launch_graphs(int step, struct op op)
{
    int count;
    const struct ws_sim_kernel *kernels = transformer_pass(op, &count);

    (void)step;
    assert_int_equal(ws_sim_launch_graph(NULL, kernels, count), 0);
}

TEST(a_graph_is_one_launch)
{
    struct scenario scenario = hidden_loop(1);

    scenario.launch_kernels = launch_graphs;
    check_gain(scenario, SETTLED, 0.003);
    assert_int_equal(regions->launches, 3);
}

TEST(the_job_is_tuned_as_ever_if_another_profiler_holds_cupti)
{
    struct scenario scenario = hidden_loop(1);

    scenario.faults[0] = "cuptiSubscribe,code=39";
    compare_safely(&scenario, SETTLED);
    assert_contains(runs.tuned.said, "carrying on without --kernels: another profiler holds CUPTI");
    assert_in_range(runs.tuned.history.first_planned_step, 1, 80);
    assert_between(true_saving(&runs, SETTLED, STEPS), 0.01, 1);
}

TEST(the_memory_clock_is_changed_only_on_request_and_may_be_refused)
{
    struct scenario scenario = hidden_loop(1);

    scenario.faults[0] = "nvmlDeviceSetMemoryLockedClocks,code=3";
    for (int asked = 0; asked <= 1; asked++) {
        scenario.memory_clock = asked;
        compare_safely(&scenario, SETTLED);
        assert_int_equal(strstr(runs.tuned.said, "memory clock could not be locked") != NULL,
                         asked);
        assert_true(regions->scheduled > 0);
    }
}

TEST(a_job_whose_kernels_cannot_be_seen_keeps_its_plan)
{
    struct scenario scenario = hidden_loop(1);

    scenario.launch_kernels = NULL;
    scenario.forward_s = 0.06;
    compare_safely(&scenario, SETTLED);
    assert_contains(regions->stop_reason, "no pass was seen to repeat its kernels");
    assert_between(true_saving(&runs, SETTLED, STEPS), 0.01, 1);
}

static void launch_more_later(int step, struct op op)
{
    launch_transformer(step, op);
    if (step >= FIRST_CHANGED && op.pass == FORWARD)
        launch_transformer(step, op);
}

TEST(new_work_is_timed_again)
{
    struct scenario scenario = hidden_loop(1);

    scenario.launch_kernels = launch_more_later;
    scenario.steps = 480;
    compare_safely(&scenario, 400);
    assert_int_equal(regions->launches, 657 + 24 * LAYER_LAUNCHES + 4);
    assert_near(regions->saving, true_saving(&runs, 400, scenario.steps), 0.01);
}

static void launch_renamed_later(int step, struct op op)
{
    launch_transformer(step, op);
    if (step >= FIRST_CHANGED && op.pass == FORWARD)
        assert_int_equal(ws_sim_launch_kernel(NULL, &(struct ws_sim_kernel){"new", 0, 1e3}), 0);
}

TEST(so_are_other_kernels_that_take_as_long)
{
    struct scenario scenario = hidden_loop(1);

    scenario.launch_kernels = launch_renamed_later;
    scenario.steps = 400;
    compare_safely(&scenario, 330);
    assert_int_equal(runs.tuned.history.recalibrations, 0);
    assert_int_equal(regions->launches, 658);
    assert_in_range(regions->mismatched, 30, 40);
}

RUN_TESTS(T(regions_beat_one_clock_by_about_what_was_predicted),
          T(a_pipeline_spends_its_slack_on_regions_and_on_the_memory_clock),
          T(the_switch_time_is_when_kernels_change_speed_and_not_when_the_call_returns),
          T(the_coarser_plan_stays_where_changes_are_too_slow),
          T(a_step_with_other_kernels_runs_at_the_safe_clock_and_the_next_has_regions_again),
          T(a_graph_is_one_launch), T(the_job_is_tuned_as_ever_if_another_profiler_holds_cupti),
          T(the_memory_clock_is_changed_only_on_request_and_may_be_refused),
          T(a_job_whose_kernels_cannot_be_seen_keeps_its_plan), T(new_work_is_timed_again),
          T(so_are_other_kernels_that_take_as_long))
