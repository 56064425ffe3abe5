/* Jobs without a pipeline, in virtual time, judged by the simulator's own totals. */
#include "support/virtual_job.h"

#include "base/random.h"

static struct comparison runs;
static const struct history *const history = &runs.tuned.history;

/* Returns the saving from the first plan on. */
static double run_within_slowdown(const struct scenario *scenario)
{
    job_compare(scenario, &runs);
    long first = history->first_planned_step;

    assert_between(true_slowdown(&runs, first, scenario->steps), -0.001, scenario->slowdown);
    assert_int_equal(runs.tuned.obstacles, 0);
    assert_int_equal(runs.tuned.locked_gpus, 0);
    assert_int_equal(runs.tuned.synchronisations, 0);
    return true_saving(&runs, first, scenario->steps);
}

static double reported_saving(void)
{
    struct account account = ledger_headline(&history->ledger);

    return account_saving(&account).value;
}

static void assert_matches_fixed_clocks(struct scenario scenario, double gap)
{
    static const double allowances[] = {0.005, 0.02, 0.05, 0.1};

    for (int i = 0; i < COUNT_OF(allowances); i++) {
        scenario.slowdown = allowances[i];
        scenario.setup.seed++;
        set_case("%g%% allowed, seed %d", 100 * scenario.slowdown, (int)scenario.setup.seed);

        double saving = run_within_slowdown(&scenario);
        assert_between(saving, best_fixed_saving(scenario) - gap, 1);
        assert_near(reported_saving(), saving, 0.01);
    }
}

TEST(a_balanced_job_ends_within_a_point_of_the_best_fixed_clock)
{
    struct scenario scenario = scenario_loop(100);

    assert_matches_fixed_clocks(scenario, 0.01);
    scenario.setup.model = "h100";
    scenario.setup.settling_s = 0;
    assert_matches_fixed_clocks(scenario, 0.01);
}

/* The optimizer is then too short for a clock of its own, and all that is left is one clock. */
TEST(with_clocks_that_act_late_it_ends_within_a_point_and_a_half)
{
    struct scenario scenario = scenario_loop(100);

    scenario.setup.model = "h100";
    assert_matches_fixed_clocks(scenario, 0.015);
}

TEST(a_job_on_the_measured_a100_ends_within_a_point)
{
    SCRATCH(arena);
    struct profile profile;

    read_gpt3_profile(&arena, &profile);
    assert_matches_fixed_clocks(scenario_measured_loop(&profile, 200), 0.01);
}

TEST(hidden_passes_get_one_clock_and_the_user_is_told)
{
    struct scenario scenario = scenario_loop(300);

    scenario.hides_passes = true;
    assert_matches_fixed_clocks(scenario, 0.01);
    assert_contains(runs.tuned.said, "passes are hidden, so each step runs at one clock");
}

TEST(a_long_optimizer_gets_a_clock_of_its_own)
{
    struct scenario scenario = scenario_loop(1);

    scenario.setup.gpus = 1;
    scenario.optimizer_s = 0.1;
    scenario.slowdown = 0.02;
    assert_between(run_within_slowdown(&scenario), best_fixed_saving(scenario) + 0.02, 1);
}

TEST(one_too_short_for_a_clock_change_costs_nothing)
{
    struct scenario scenario = scenario_loop(2);

    scenario.setup.switch_s = 0.1;
    scenario.slowdown = 0.05;
    assert_between(run_within_slowdown(&scenario), best_fixed_saving(scenario) - 0.01, 1);
}

static void lighten_three_ranks(int step, struct work *work)
{
    (void)step;
    work->load[0] = work->load[1] = work->load[3] = 0.8;
}

TEST(ranks_with_less_work_slow_down_to_arrive_with_the_busiest)
{
    struct scenario scenario = scenario_loop(4);

    scenario.shape_work = lighten_three_ranks;
    double saving = run_within_slowdown(&scenario);
    assert_between(saving, 0.15, 1);
    assert_near(reported_saving(), saving, 0.01);
    assert_int_equal(history->straggling.steps, 0);
}

static void assert_offers_hold(struct scenario scenario, double tolerance)
{
    static struct job_result first;

    job_run(&scenario, &first);
    for (const struct alternative *alternative = first.alternatives;
         alternative < first.alternatives + ALTERNATIVES; alternative++) {
        scenario.slowdown = alternative->allowed;
        assert_near(alternative->saving, run_within_slowdown(&scenario), tolerance);
        assert_near(alternative->slowdown, true_slowdown(&runs, 100, scenario.steps), 0.01);
    }
}

TEST(the_alternatives_are_near_what_those_slowdowns_then_save)
{
    struct scenario scenario = scenario_loop(3);

    assert_offers_hold(scenario, 0.015);
    scenario.hides_passes = true;
    assert_offers_hold(scenario, 0.015);
    scenario.hides_passes = false;
    scenario.shape_work = lighten_three_ranks;
    assert_offers_hold(scenario, 0.015);
    scenario = scenario_default(3);
    assert_offers_hold(scenario, 0.015);
}

static void compile_evaluate_and_checkpoint(int step, struct work *work)
{
    work->pause_s = step < 2 ? 20 : step % 50 == 7 ? 3 : step % 31 == 0 ? 0.3 : 0;
}

TEST(compilation_evaluation_and_checkpoints_do_not_mislead)
{
    struct scenario scenario = scenario_loop(5);

    scenario.slowdown = 0.05;
    double steady = run_within_slowdown(&scenario);
    scenario.shape_work = compile_evaluate_and_checkpoint;
    run_within_slowdown(&scenario);
    assert_near(reported_saving(), steady, 0.01);
    assert_int_equal(history->probes, PROBES);
    assert_int_equal(history->backoffs + history->recalibrations, 0);
}

static void end_epochs_short(int step, struct work *work)
{
    work->microbatches = step % 25 == 24 ? 1 : 4;
}

TEST(an_epochs_short_last_step_does_not_mislead)
{
    struct scenario scenario = scenario_loop(6);

    scenario.slowdown = 0.05;
    scenario.shape_work = end_epochs_short;
    assert_between(run_within_slowdown(&scenario), 0.06, 1);
    assert_int_equal(history->backoffs + history->recalibrations, 0);
}

static double chance_of_step(int step)
{
    struct random random = random_stream(7, (uint64_t)step);

    return random_uniform(&random);
}

static void accumulate_by_chance(int step, struct work *work)
{
    work->microbatches = 2 + (int)(3 * chance_of_step(step));
}

static void vary_by_a_tenth(int step, struct work *work)
{
    for (int gpu = 0; gpu < JOB_GPUS_MAX; gpu++)
        work->load[gpu] = 0.9 + 0.2 * chance_of_step(step * JOB_GPUS_MAX + gpu);
}

static void vary_by_a_fortieth(int step, struct work *work)
{
    for (int gpu = 0; gpu < JOB_GPUS_MAX; gpu++)
        work->load[gpu] = 0.975 + 0.05 * chance_of_step(step * JOB_GPUS_MAX + gpu);
}

TEST(steps_of_varying_length_save_and_keep_to_the_slowdown)
{
    void (*const shapes[])(int, struct work *) = {vary_by_a_fortieth, vary_by_a_tenth,
                                                  accumulate_by_chance};

    for (int i = 0; i < COUNT_OF(shapes); i++)
        for (uint64_t seed = 1; seed <= 2; seed++) {
            struct scenario scenario = scenario_loop(seed);

            set_case("shape %d, seed %d", i, (int)seed);
            scenario.slowdown = 0.05;
            scenario.shape_work = shapes[i];
            assert_between(run_within_slowdown(&scenario), 0.04, 1);
        }
}

RUN_TESTS(T(a_balanced_job_ends_within_a_point_of_the_best_fixed_clock),
          T(with_clocks_that_act_late_it_ends_within_a_point_and_a_half),
          T(a_job_on_the_measured_a100_ends_within_a_point),
          T(hidden_passes_get_one_clock_and_the_user_is_told),
          T(a_long_optimizer_gets_a_clock_of_its_own),
          T(one_too_short_for_a_clock_change_costs_nothing),
          T(the_alternatives_are_near_what_those_slowdowns_then_save),
          T(ranks_with_less_work_slow_down_to_arrive_with_the_busiest),
          T(compilation_evaluation_and_checkpoints_do_not_mislead),
          T(an_epochs_short_last_step_does_not_mislead),
          T(steps_of_varying_length_save_and_keep_to_the_slowdown))
