/* Clock locks that act late or not at all, in virtual time, judged by the simulator's own totals.
 */
#include "support/virtual_job.h"

#include <string.h>

static struct comparison runs;
static const struct history *const history = &runs.tuned.history;

static void work_as_pipeline_c(int step, struct work *work)
{
    (void)step;
    work->forward_s[3] = 0.0168;
    work->backward_s[3] = 2 * 0.0168;
}

/* Its passes are shorter than an H100's changes. */
static struct scenario short_passes(uint64_t seed)
{
    struct scenario scenario = scenario_default(seed);

    scenario.setup.model = "h100";
    scenario.microbatches = 6;
    scenario.forward_s = 0.015;
    scenario.shape_work = work_as_pipeline_c;
    scenario.steps = 200;
    return scenario;
}

TEST(the_switch_time_is_measured_from_the_passes_of_any_job)
{
    static const double settlings_s[] = {0, 0.02, 0.06, 0.2, 0.45};
    struct scenario jobs[] = {scenario_default(1), short_passes(2), scenario_loop(3),
                              scenario_loop(4), scenario_loop(5)};

    jobs[0].steps = 32;
    jobs[1].steps = jobs[2].steps = jobs[3].steps = 60;
    jobs[3].hides_passes = true;
    jobs[4].forward_s = 0.01;
    jobs[4].steps = 200;
    for (struct scenario *job = jobs; job < jobs + COUNT_OF(jobs); job++)
        for (int i = 0; i < COUNT_OF(settlings_s); i++) {
            double switch_s = job->setup.switch_s + settlings_s[i];

            set_case("job %d, settling in %g s", (int)(job - jobs), settlings_s[i]);
            job->setup.settling_s = settlings_s[i];
            job_run(job, &runs.tuned);
            assert_near(runs.tuned.switch_s, switch_s, 0.004 + 0.1 * settlings_s[i]);
            assert_int_equal(history->probes, PROBES);
        }
}

TEST(the_first_plan_on_h100s_already_keeps_to_the_slowdown)
{
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct scenario scenario = short_passes(seed);

        job_compare(&scenario, &runs);
        long first = history->first_planned_step;

        assert_near(runs.tuned.switch_s, 0.065, 0.005);
        assert_between(true_slowdown(&runs, first + 1, first + 11), -0.001, scenario.slowdown);
        assert_between(true_slowdown(&runs, first, scenario.steps), -0.001, scenario.slowdown);
        assert_between(true_saving(&runs, first, scenario.steps), 0.05, 1);
    }
}

TEST(a_switch_time_that_is_given_too_short_yields_to_the_measured_one)
{
    struct scenario scenario = short_passes(1);

    scenario.ignores_switching = true;
    job_compare(&scenario, &runs);
    assert_near(runs.tuned.switch_s, 0.065, 0.005);
    assert_between(true_slowdown(&runs, history->first_planned_step, scenario.steps), -0.001,
                   scenario.slowdown);
}

TEST(a_baseline_step_that_begins_at_the_plans_clock_does_not_hide_the_slowdown)
{
    struct scenario scenario = scenario_loop(1);

    scenario.setup.model = "h100";
    scenario.setup.settling_s = 0.2;
    scenario.slowdown = 0.1;
    scenario.steps = 1500;
    job_compare(&scenario, &runs);

    struct account account = ledger_headline(&history->ledger);
    double slowdown = true_slowdown(&runs, history->first_planned_step, scenario.steps);
    assert_between(slowdown, 0.07, scenario.slowdown);
    assert_near(account_slowdown(&account).value, slowdown, 0.004);
}

TEST(a_stored_profile_keeps_the_settling_time_and_is_learnt_again_if_that_has_grown)
{
    struct path cache = scratch_path("cache");
    struct scenario scenario = short_passes(1);

    scenario.cache_folder = cache.text;
    job_run(&scenario, &runs.tuned);
    job_compare(&scenario, &runs);
    assert_int_equal(history->probes, 0);
    assert_near(runs.tuned.switch_s, 0.065, 0.005);
    assert_between(true_slowdown(&runs, 1, scenario.steps), -0.001, scenario.slowdown);

    folder_remove(cache.text);
    scenario.setup.settling_s = 0;
    job_run(&scenario, &runs.tuned);
    scenario.setup.settling_s = 0.06;
    job_run(&scenario, &runs.tuned);
    assert_int_equal(history->probes, PROBES);
    assert_near(runs.tuned.switch_s, 0.065, 0.005);
}

static void assert_stands_aside(const struct scenario *scenario, const char *reason)
{
    job_compare(scenario, &runs);
    assert_int_equal(runs.tuned.obstacles, 1);
    assert_contains(runs.tuned.said, reason);
    assert_int_equal(runs.tuned.locked_gpus, 0);
    assert_near(true_slowdown(&runs, scenario->steps - 10, scenario->steps), 0, 0.001);
}

TEST(a_lock_that_does_nothing_is_reported_on_any_gpu_and_at_any_time)
{
    static const char *const faults[] = {"ignored-lock", "ignored-lock,gpu=2",
                                         "ignored-lock,gpu=1,after=60s"};
    struct scenario jobs[] = {scenario_default(1), scenario_loop(1), short_passes(1)};

    jobs[1].slowdown = jobs[2].slowdown = 0.1;
    for (struct scenario *job = jobs; job < jobs + COUNT_OF(jobs); job++)
        for (int i = 0; i < COUNT_OF(faults); i++) {
            set_case("job %d, %s", (int)(job - jobs), faults[i]);
            job->faults[0] = faults[i];
            job->steps = i < 2 ? 60 : 400;
            assert_stands_aside(job, "accepts a clock lock and ignores it");
        }
}

TEST(so_is_one_that_takes_too_long_to_act)
{
    struct scenario jobs[] = {scenario_default(1), scenario_loop(1)};

    for (struct scenario *job = jobs; job < jobs + COUNT_OF(jobs); job++) {
        job->setup.settling_s = 1;
        job->steps = 70;
        assert_stands_aside(job, "clock lock");
    }
}

TEST(a_dry_run_expects_no_lock_to_act)
{
    struct scenario scenario = scenario_default(1);

    scenario.dry_run = true;
    scenario.steps = 40;
    job_run(&scenario, &runs.tuned);
    assert_int_equal(history->probes, PROBES);
    assert_null(strstr(runs.tuned.said, "clock lock"));
}

RUN_TESTS(T(the_switch_time_is_measured_from_the_passes_of_any_job),
          T(the_first_plan_on_h100s_already_keeps_to_the_slowdown),
          T(a_switch_time_that_is_given_too_short_yields_to_the_measured_one),
          T(a_baseline_step_that_begins_at_the_plans_clock_does_not_hide_the_slowdown),
          T(a_stored_profile_keeps_the_settling_time_and_is_learnt_again_if_that_has_grown),
          T(a_lock_that_does_nothing_is_reported_on_any_gpu_and_at_any_time),
          T(so_is_one_that_takes_too_long_to_act), T(a_dry_run_expects_no_lock_to_act))
