/* The main job in virtual time, judged by the simulator's own totals. */
#include "support/virtual_job.h"

#include <string.h>

static struct comparison runs;

static double reported_saving(void)
{
    struct account account = ledger_headline(&runs.tuned.history.ledger);

    return account_saving(&account).value;
}

/* From the first plan to the end, the job saves at least so much, and says so truly. */
static void assert_saves(const struct scenario *scenario, double least_saving)
{
    job_compare(scenario, &runs);
    long first = runs.tuned.history.first_planned_step;
    double saving = true_saving(&runs, first, scenario->steps);

    assert_between(saving, least_saving, 1);
    assert_between(true_slowdown(&runs, first, scenario->steps), -0.001, scenario->slowdown);
    assert_near(reported_saving(), saving, 0.01);
    assert_int_equal(runs.tuned.obstacles, 0);
    assert_int_equal(runs.tuned.locked_gpus, 0);
    assert_int_equal(runs.tuned.synchronisations, 0);
}

TEST(gpt3_is_learnt_in_30_steps_and_saves_14_percent_at_half_a_percent)
{
    SCRATCH(arena);
    struct profile profile;

    read_gpt3_profile(&arena, &profile);
    for (int seed = 1001; seed <= 1008; seed++) {
        struct scenario scenario = scenario_gpt3(&profile, (uint64_t)seed);

        assert_saves(&scenario, 0.14);
        long first = runs.tuned.history.first_planned_step;
        assert_in_range(first, 1, 30);
        assert_in_range(runs.tuned.history.probes, 1, 5);
        print_message("simulated, seed %d: planned from step %ld, saves %.2f%% (reports %.2f%%), "
                      "%.2f%% slower\n",
                      seed, first, 100 * true_saving(&runs, first, scenario.steps),
                      100 * reported_saving(), 100 * true_slowdown(&runs, first, scenario.steps));
    }
}

TEST(more_slowdown_buys_more_saving)
{
    struct scenario scenario = scenario_default(1);

    assert_saves(&scenario, 0.10);
    scenario.slowdown = 0.05;
    assert_saves(&scenario, 0.14);

    scenario.slowdown = 0;
    job_compare(&scenario, &runs);
    long first = runs.tuned.history.first_planned_step;
    assert_between(true_saving(&runs, first, scenario.steps), 0.05, 1);
    assert_between(true_slowdown(&runs, first, scenario.steps), -0.001, 0.002);
}

TEST(replicas_share_one_plan)
{
    struct scenario scenario = scenario_default(2);

    scenario.setup.gpus = 8;
    scenario.stages = 4;
    assert_saves(&scenario, 0.10);
}

TEST(steps_shorter_than_the_counters_period_are_learnt_too)
{
    struct scenario scenario = scenario_default(3);

    scenario.setup.switch_s = 0.0002;
    scenario.forward_s = 0.002;
    scenario.slowdown = 0.05;
    scenario.steps = 800;
    assert_saves(&scenario, 0.08);
}

TEST(the_same_job_starts_planned_next_time_and_another_does_not)
{
    struct path cache = scratch_path("cache");
    struct scenario scenario = scenario_default(4);
    const struct history *history = &runs.tuned.history;

    scenario.cache_folder = cache.text;
    scenario.steps = 60;
    job_run(&scenario, &runs.tuned);
    assert_false(history->reused_profile);

    scenario.setup.seed = 5;
    assert_saves(&scenario, 0.10);
    assert_true(history->reused_profile);
    assert_int_equal(history->probes, 0);
    assert_in_range(history->first_planned_step, 1, 8);

    struct scenario others[] = {scenario, scenario, scenario, scenario, scenario};
    others[0].workload = "longer sequences";
    others[1].setup.limit_w = 399;
    others[2].microbatches = 9;
    others[3].setup.model = "h100";
    others[4].forward_s *= 1.1; /* the same key, but fresh steps disagree */
    for (int i = 0; i < COUNT_OF(others); i++) {
        set_case("other job %d", i);
        others[i].steps = 30;
        job_run(&others[i], &runs.tuned);
        assert_false(history->reused_profile);
        assert_int_equal(history->probes, 5);
    }
}

TEST(the_polls_that_virtual_time_leaves_out_change_nothing)
{
    struct scenario scenarios[] = {scenario_default(1), scenario_loop(1), scenario_loop(1)};

    scenarios[2].faults[0] = "cuEventQuery,code=999,after=18s";
    for (int i = 0; i < COUNT_OF(scenarios); i++) {
        scenarios[i].steps = 60;
        scenarios[i].slowdown = 0.05;
        job_run(&scenarios[i], &runs.tuned);
        scenarios[i].restless = true;
        job_run(&scenarios[i], &runs.plain);
        assert_in_range(runs.tuned.history.first_planned_step, 1, 50);
        assert_memory_equal(runs.tuned.truth, runs.plain.truth, sizeof runs.tuned.truth);
        assert_string_equal(runs.tuned.said, runs.plain.said);
    }
}

RUN_TESTS(T(gpt3_is_learnt_in_30_steps_and_saves_14_percent_at_half_a_percent),
          T(more_slowdown_buys_more_saving), T(replicas_share_one_plan),
          T(steps_shorter_than_the_counters_period_are_learnt_too),
          T(the_same_job_starts_planned_next_time_and_another_does_not),
          T(the_polls_that_virtual_time_leaves_out_change_nothing))
