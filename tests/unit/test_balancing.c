/*
 * Data-parallel jobs on batches of varying length, in virtual time, judged by the simulator's
 * totals.
 */
#include "support/varying_job.h"

#include <math.h>

#include "base/json.h"
#include "sim/engine.h"

enum { STEPS = 150, SEEDS = 3 };

static struct comparison runs;
static const struct history *const history = &runs.tuned.history;

static struct scenario varying(uint64_t seed)
{
    struct scenario scenario = scenario_varying(seed);

    scenario.steps = STEPS;
    return scenario;
}

/* Returns the saving from the first plan on, which the report must give within a point. */
static double run_within_slowdown(const struct scenario *scenario)
{
    job_compare(scenario, &runs);
    struct account account = ledger_headline(&history->ledger);
    long first = history->first_planned_step;
    double saving = true_saving(&runs, first, scenario->steps);

    assert_between(true_slowdown(&runs, first, scenario->steps), -0.001, scenario->slowdown);
    assert_near(account_saving(&account).value, saving, 0.01);
    assert_between(account_saving(&account).margin, 0, 0.03);
    assert_int_equal(runs.tuned.obstacles + runs.tuned.locked_gpus + runs.tuned.synchronisations,
                     0);
    return saving;
}

TEST(eight_h100s_save_a_fifth_with_quick_changes_and_most_of_that_with_slow_ones)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct scenario scenario = varying(seed);

        assert_between(run_within_slowdown(&scenario), 0.2, oracle_saving(&scenario) + 0.02);
        assert_in_range(history->first_planned_step, 1, 20);
        assert_in_range(runs.tuned.setter_calls, 1, 4 * STEPS * scenario.setup.gpus);
        scenario_set_switch(&scenario, 0.06);
        assert_between(run_within_slowdown(&scenario), 0.18, 1);
    }
}

TEST(few_gpus_and_any_variation_come_near_the_oracle)
{
    static const struct {
        int gpus, microbatches;
        double spread;
    } cases[] = {{2, 1, 0.3}, {4, 4, 0.3}, {4, 1, 0.05}, {4, 1, 0.8}};

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct scenario scenario = varying(10 + (uint64_t)i);

        scenario.setup.model = "a100";
        scenario.setup.gpus = cases[i].gpus;
        scenario.microbatches = cases[i].microbatches;
        scenario.forward_s /= cases[i].microbatches;
        scenario.length_spread = cases[i].spread;
        assert_between(run_within_slowdown(&scenario), 0.85 * oracle_saving(&scenario), 1);
    }
}

TEST(one_gpu_uses_its_slowdown_and_knows_what_that_saved)
{
    struct scenario scenario = varying(1);

    scenario.setup.model = "a100";
    scenario.setup.gpus = 1;
    scenario.slowdown = 0.05;
    assert_between(run_within_slowdown(&scenario), 0.052, 1);
    assert_int_equal(history->balance.steps, 0);
}

static void shorten_all_but_the_first(int step, struct work *work)
{
    (void)step;
    for (int gpu = 1; gpu < JOB_GPUS_MAX; gpu++)
        work->length[gpu] = 0.8;
}

TEST(a_gather_in_each_forward_pass_costs_a_light_rank_none_of_its_saving)
{
    struct scenario scenario = varying(2);

    scenario.setup.model = "a100";
    scenario.setup.gpus = 2;
    scenario.microbatches = 3;
    scenario.forward_s = 0.06;
    scenario.length_spread = 0;
    scenario.shape_work = shorten_all_but_the_first;
    double saving = run_within_slowdown(&scenario);

    assert_between(saving, 0.12, 1);
    scenario.waits_in_forward = true;
    assert_near(run_within_slowdown(&scenario), saving, 0.01);
}

TEST(ranks_that_wait_in_each_forward_pass_or_in_each_layer_still_save_a_fifth)
{
    struct scenario scenario = varying(3);

    scenario.microbatches = 2;
    scenario.forward_s /= 2;
    scenario.waits_in_forward = true;
    assert_between(run_within_slowdown(&scenario), 0.2, 1);
    scenario.waits_in_forward = false;
    scenario.waits_first = true;
    assert_between(run_within_slowdown(&scenario), 0.2, 1);
    scenario.waits_first = false;
    scenario.layers = 6;
    assert_between(run_within_slowdown(&scenario), 0.2, 1);
}

TEST(a_host_that_never_runs_ahead_saves_as_much_unless_it_fetches_microbatches_singly)
{
    struct scenario scenario = varying(4);

    scenario.keeps_pace = true;
    scenario.sizes = SIZES_BY_MICROBATCH;
    assert_between(run_within_slowdown(&scenario), 0.2, 1);
    scenario.microbatches = 2;
    scenario.forward_s /= 2;
    assert_between(run_within_slowdown(&scenario), 0.1, 0.2);
}

TEST(without_sizes_the_forward_pass_shows_which_ranks_are_light)
{
    struct scenario scenario = varying(5);

    scenario.sizes = NO_SIZES;
    assert_between(run_within_slowdown(&scenario), 0.15, 1);
    assert_contains(runs.tuned.said, "once its forward pass has shown it to be light");
    scenario_set_switch(&scenario, 0.2);
    assert_between(run_within_slowdown(&scenario), 0.05, 1);
}

static void work_otherwise(int step, struct work *work)
{
    for (int gpu = 0; gpu < JOB_GPUS_MAX; gpu++)
        work->load[gpu] = exp(0.4 * sin(step * 78.233 + gpu * (12.9898 + step)));
}

TEST(sizes_that_do_not_match_the_work_cost_no_time)
{
    struct scenario scenario = varying(6);

    scenario.shape_work = work_otherwise;
    assert_between(run_within_slowdown(&scenario), 0.1, 1);
}

TEST(a_node_hears_of_the_other_late_or_never_and_holds_up_neither)
{
    struct scenario scenario = varying(7);

    scenario.nodes = 2;
    scenario.keeps_pace = true;
    scenario.merge_period_s = 0.1;
    double saving = run_within_slowdown(&scenario);

    assert_between(saving, 0.2, 1);
    scenario.merge_period_s = INFINITY;
    assert_between(run_within_slowdown(&scenario), 0.15, saving - 0.02);

    scenario.setup.gpus = 2;
    run_within_slowdown(&scenario);
    assert_between(true_saving(&runs, 30, STEPS), -0.005, 0.015);
}

static void make_gpus_differ(int step, struct work *work)
{
    for (int gpu = 0; gpu < JOB_GPUS_MAX; gpu++)
        work->load[gpu] = 0.97 + 0.02 * (gpu % 4);
    work->pause_s = step % 50 == 37 ? 3 : 0;
}

TEST(gpus_of_different_speeds_on_a_noisy_host_with_evaluations_keep_to_the_slowdown)
{
    struct scenario scenario = varying(8);

    scenario.shape_work = make_gpus_differ;
    scenario.pass_noise = 0.015;
    job_compare(&scenario, &runs);
    assert_in_range(history->first_planned_step, 1, 20);
    assert_between(true_slowdown(&runs, 20, STEPS), 0, scenario.slowdown);
    assert_between(true_saving(&runs, 20, STEPS), 0.18, 1);
    assert_int_equal(history->recalibrations, 0);
}

static void withhold_sizes(int step, struct work *work)
{
    work->withholds_sizes = step < 20 || step % 15 == 0;
}

TEST(sizes_may_come_late_and_be_missing_now_and_then)
{
    struct scenario scenario = varying(4);

    scenario.setup.gpus = 4;
    scenario.steps = 250;
    scenario.shape_work = withhold_sizes;
    job_compare(&scenario, &runs);
    struct account account = ledger_headline(&history->ledger);

    assert_between(true_slowdown(&runs, 100, scenario.steps), 0, scenario.slowdown);
    assert_between(true_saving(&runs, 140, scenario.steps), 0.85 * oracle_saving(&scenario), 1);
    assert_near(account_saving(&account).value, true_saving(&runs, 100, scenario.steps), 0.015);
}

static void evaluate_for_long(int step, struct work *work)
{
    work->pause_s = step % 10 == 5 && step > 30 ? 20 : 0;
}

/* The Trainer fetches a batch only after its evaluation, which lies in the same forward pass. */
TEST(a_long_evaluation_is_not_taken_for_a_long_batch)
{
    for (int i = 0; i < 2; i++) {
        struct scenario scenario = varying(1);
        double lost_s = 0;

        scenario.setup.gpus = 4;
        scenario.steps = 60;
        scenario.keeps_pace = true;
        scenario.sizes = i ? SIZES_BY_MICROBATCH : NO_SIZES;
        scenario.shape_work = evaluate_for_long;
        job_compare(&scenario, &runs);
        for (int step = 35; step < scenario.steps; step += 10)
            lost_s += runs.tuned.truth[step].time_s - runs.tuned.truth[step - 1].time_s -
                      (runs.plain.truth[step].time_s - runs.plain.truth[step - 1].time_s);
        assert_between(lost_s, -0.1, 0.1);
    }
}

static struct power_cap lift_cap(long step, double now_s)
{
    (void)now_s;
    return (struct power_cap){.limit_w = step < 40 ? 350 : 700, .top_w = 700};
}

TEST(a_job_without_sizes_leaves_its_safe_clock_when_a_cap_is_lifted)
{
    struct scenario scenario = varying(2);

    scenario.setup.gpus = 4;
    scenario.sizes = NO_SIZES;
    scenario.slowdown = 0.05;
    scenario.power_cap = lift_cap;
    job_compare(&scenario, &runs);
    assert_between(true_slowdown(&runs, 50, STEPS), 0, scenario.slowdown);
    assert_between(true_saving(&runs, 70, STEPS), 0.1, 1);
}

static void grow_longer(int step, struct work *work)
{
    for (int gpu = 0; gpu < JOB_GPUS_MAX; gpu++)
        work->length[gpu] = step < 10 ? 0.5 : 1;
}

TEST(a_job_that_cannot_be_controlled_reports_the_mean_of_its_own_steps)
{
    for (int i = 0; i < 2; i++) {
        struct scenario scenario = varying(3);

        scenario.setup.gpus = 2;
        scenario.sizes = i ? SIZES_BY_STEP : NO_SIZES;
        scenario.faults[0] = SIM_MIG;
        scenario.shape_work = i ? grow_longer : NULL;
        job_run(&scenario, &runs.tuned);
        struct account account = ledger_headline(&history->ledger);
        double step_s = runs.tuned.truth[STEPS - 1].time_s / STEPS;

        assert_int_equal(runs.tuned.obstacles, 1);
        assert_in_range(account.baseline.time_s.count, STEPS / 2, STEPS);
        assert_near(account.baseline.time_s.mean / step_s, 1, 0.1);
    }
}

static void end_epochs_short(int step, struct work *work)
{
    work->length[0] = step % 20 == 19 ? 0.5 : 1;
}

TEST(one_short_batch_an_epoch_leaves_a_steady_job_steady)
{
    struct scenario scenario = varying(9);

    scenario.length_spread = 0;
    scenario.setup.gpus = 2;
    scenario.shape_work = end_epochs_short;
    run_within_slowdown(&scenario);
    assert_int_equal(history->balance.steps, 0);
}

TEST(an_exposed_all_reduce_is_planned_for_at_the_clock_that_it_runs_at)
{
    struct scenario scenario = scenario_loop(1);

    scenario.exposed_s = 0.05;
    scenario.optimizer_s = 0.05;
    scenario.slowdown = 0.02;
    scenario.steps = 200;
    json_t *summary = job_run(&scenario, &runs.tuned)->summary.json;
    const json_t *predicted = json_object_get(summary, "predicted");
    double saving = 1 - number_at(json_object_get(predicted, "plan"), "energy_j") /
                            number_at(json_object_get(predicted, "baseline"), "energy_j");

    assert_near(run_within_slowdown(&scenario), saving, 0.01);
    assert_between(true_saving(&runs, 30, scenario.steps), best_fixed_saving(scenario) - 0.002, 1);
    assert_int_equal(history->backoffs, 0);
}

TEST(the_summary_shows_each_rank_before_and_after)
{
    struct scenario scenario = varying(1);

    scenario.steps = 40;
    const json_t *balancing =
        json_object_get(job_run(&scenario, &runs.tuned)->summary.json, "balancing");
    const json_t *step, *rank;
    size_t i, k;

    assert_int_equal(json_array_size(json_object_get(balancing, "examples")), EXAMPLE_STEPS);
    json_array_foreach(json_object_get(balancing, "examples"), i, step) {
        double longest_s = 0, shortest_s = INFINITY;

        json_array_foreach(json_object_get(step, "ranks"), k, rank) {
            double found_s = number_at(rank, "predicted_baseline_s");

            assert_between(number_at(rank, "time_s"), 0.97 * found_s, number_at(step, "time_s"));
            longest_s = greater(longest_s, found_s);
            shortest_s = lesser(shortest_s, found_s);
        }
        assert_between(shortest_s, 0, 0.9 * longest_s);
        assert_near(number_at(step, "time_s") / number_at(step, "predicted_baseline_s"), 1, 0.03);
    }
}

RUN_TESTS(T(eight_h100s_save_a_fifth_with_quick_changes_and_most_of_that_with_slow_ones),
          T(few_gpus_and_any_variation_come_near_the_oracle),
          T(one_gpu_uses_its_slowdown_and_knows_what_that_saved),
          T(a_gather_in_each_forward_pass_costs_a_light_rank_none_of_its_saving),
          T(ranks_that_wait_in_each_forward_pass_or_in_each_layer_still_save_a_fifth),
          T(a_host_that_never_runs_ahead_saves_as_much_unless_it_fetches_microbatches_singly),
          T(without_sizes_the_forward_pass_shows_which_ranks_are_light),
          T(sizes_that_do_not_match_the_work_cost_no_time),
          T(a_node_hears_of_the_other_late_or_never_and_holds_up_neither),
          T(gpus_of_different_speeds_on_a_noisy_host_with_evaluations_keep_to_the_slowdown),
          T(sizes_may_come_late_and_be_missing_now_and_then),
          T(a_long_evaluation_is_not_taken_for_a_long_batch),
          T(a_job_without_sizes_leaves_its_safe_clock_when_a_cap_is_lifted),
          T(a_job_that_cannot_be_controlled_reports_the_mean_of_its_own_steps),
          T(one_short_batch_an_epoch_leaves_a_steady_job_steady),
          T(an_exposed_all_reduce_is_planned_for_at_the_clock_that_it_runs_at),
          T(the_summary_shows_each_rank_before_and_after))
