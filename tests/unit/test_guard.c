/* Whole jobs in virtual time, in which something works against the plan. */
#include "support/virtual_job.h"

#include <glob.h>
#include <string.h>

#include "plan/files/pipeline_files.h"

static struct comparison runs;
static const struct history *const history = &runs.tuned.history;

static void assert_holds_slowdown(const struct scenario *scenario, long first)
{
    assert_between(true_slowdown(&runs, first, scenario->steps), -0.001, scenario->slowdown);
    assert_int_equal(runs.tuned.obstacles, 0);
}

/* Rewrites the stored profile to claim that lower clocks add only this share of their real time. */
static void falsify_profile(const char *folder, double share)
{
    SCRATCH(arena);
    struct profile profile, wrong;
    struct error error;
    struct path pattern;
    glob_t files;

    assert_ok(path_join(&pattern, folder, "*.csv", &error), &error);
    assert_int_equal(glob(pattern.text, 0, NULL, &files), 0);
    assert_ok(profile_read(files.gl_pathv[0], &arena, &profile, &error), &error);
    assert_ok(profile_stretch(&profile, share - 1, &arena, &wrong, &error), &error);
    assert_ok(profile_write(files.gl_pathv[0], &wrong, &error), &error);
    globfree(&files);
}

/* Stores a wrong profile, and runs the job that finds it. `probing_cost` is in steps of time. */
static struct scenario run_with_wrong_profile(uint64_t seed, double share, double *probing_cost)
{
    struct path cache = scratch_path("cache");
    struct scenario scenario = scenario_default(seed);

    folder_remove(cache.text);
    scenario.cache_folder = cache.text;
    scenario.steps = 30;
    job_compare(&scenario, &runs);
    *probing_cost = true_slowdown(&runs, 1, 25) * 24;
    falsify_profile(cache.text, share);
    scenario.steps = 400;
    job_compare(&scenario, &runs);
    assert_true(history->reused_profile);
    assert_true(history->backoffs >= 1);
    return scenario;
}

TEST(a_somewhat_wrong_profile_is_backed_off_from)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        double unused;
        struct scenario scenario = run_with_wrong_profile(seed, 0.88, &unused);

        assert_holds_slowdown(&scenario, 1);
        assert_between(true_saving(&runs, 1, scenario.steps), 0.09, 1);
    }
}

TEST(a_very_wrong_profile_is_dropped_within_a_few_steps_and_learnt_again)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        double probing_cost;
        struct scenario scenario = run_with_wrong_profile(seed, 0.3, &probing_cost);
        long first = history->first_planned_step;

        assert_between(true_slowdown(&runs, first, first + 2), 0.05, 1);
        assert_between(true_slowdown(&runs, first + 4, first + 20), -0.001, 0.001);
        /* The slow steps are paid back, so the job loses only what learning from scratch costs. */
        assert_between(true_slowdown(&runs, 1, 250) - probing_cost / 249, 0, scenario.slowdown);
        assert_int_equal(history->recalibrations, 1);
        assert_holds_slowdown(&scenario, 250);
        assert_between(true_saving(&runs, 250, scenario.steps), 0.09, 1);
    }
}

/* From now on low clocks cost a fifth more time than was learnt, and the top clock the same. */
static void spoil_low_clocks(int step, struct sim_world *world)
{
    for (int gpu = 0; step == 60 && gpu < world->gpu_count; gpu++)
        for (int work = 0; work < WS_SIM_WORK_KINDS; work++)
            for (int clock = 0; clock < world->clock_count; clock++) {
                double *slowdown = &world->gpus[gpu].responses[work].slowdown[clock];
                *slowdown += 0.2 * (*slowdown - 1);
            }
}

TEST(a_profile_that_turns_wrong_is_backed_off_from)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        struct scenario scenario = scenario_default(seed);

        scenario.steps = 250;
        scenario.on_step = spoil_low_clocks;
        job_compare(&scenario, &runs);
        assert_true(history->backoffs >= 1);
        assert_holds_slowdown(&scenario, history->first_planned_step);
        assert_between(true_saving(&runs, 150, scenario.steps), 0.07, 1);
    }
}

TEST(a_power_throttled_h100_is_held_to_its_own_baseline)
{
    for (uint64_t seed = 1; seed <= 6; seed++) {
        struct scenario scenario = scenario_default(seed);

        scenario.setup.model = "h100";
        scenario.setup.limit_w = seed % 2 ? 700 : 500;
        scenario.steps = 400;
        job_compare(&scenario, &runs);
        assert_holds_slowdown(&scenario, history->first_planned_step);
        assert_between(true_saving(&runs, history->first_planned_step, scenario.steps), 0.07, 1);
    }
}

TEST(clock_changes_as_long_as_a_pass_cost_saving_and_not_time)
{
    struct scenario scenario = scenario_default(1);

    scenario.setup.switch_s = 0.05;
    scenario.steps = 300;
    job_compare(&scenario, &runs);
    assert_holds_slowdown(&scenario, history->first_planned_step);
    assert_between(true_saving(&runs, history->first_planned_step, scenario.steps), 0.05, 1);
}

static void load_first_stage(int step, struct work *work)
{
    work->backward_s[0] *= step >= 60 ? 1.3 : 1;
}

static void lighten_all(int step, struct work *work)
{
    for (int stage = 0; step >= 60 && stage < JOB_GPUS_MAX; stage++)
        work->forward_s[stage] *= 0.7;
}

static void add_microbatches(int step, struct work *work)
{
    work->microbatches += step >= 60 ? 4 : 0;
}

TEST(a_changed_workload_is_learnt_again_and_reported_on_its_own)
{
    void (*const changes[])(int, struct work *) = {load_first_stage, lighten_all, add_microbatches};

    for (int i = 0; i < COUNT_OF(changes); i++) {
        struct scenario scenario = scenario_default((uint64_t)i);

        scenario.steps = 200;
        scenario.shape_work = changes[i];
        job_compare(&scenario, &runs);
        struct account account = ledger_headline(&history->ledger);
        double saving = true_saving(&runs, 100, scenario.steps);

        assert_int_equal(history->recalibrations, 1);
        assert_holds_slowdown(&scenario, 100);
        assert_between(saving, 0.08, 1);
        assert_near(account_saving(&account).value, saving, 0.01);
    }
}

static void interrupt(int step, struct work *work)
{
    work->pause_s = step % 11 == 5 ? 3 : 0;
    work->evaluating = step % 37 >= 35;
    if (step < 4)
        work->forward_s[1] *= 3; /* compilation */
}

TEST(compilation_checkpoints_and_evaluation_do_not_mislead)
{
    struct scenario scenario = scenario_default(1);

    scenario.steps = 150;
    scenario.shape_work = interrupt;
    job_compare(&scenario, &runs);
    assert_in_range(history->first_planned_step, 1, 35);
    assert_int_equal(history->recalibrations + history->backoffs, 0);
    assert_holds_slowdown(&scenario, history->first_planned_step);
    assert_between(true_saving(&runs, history->first_planned_step, scenario.steps), 0.07, 1);
}

static void change_load(int step, struct work *work)
{
    work->backward_s[0] *= step / 40 % 2 ? 1.3 : 1;
}

static void change_schedule(int step, struct work *work)
{
    work->microbatches += step / 20 % 2;
}

static void change_schedule_often(int step, struct work *work)
{
    work->microbatches += step / 2 % 2;
}

TEST(a_job_that_keeps_changing_is_probed_less_and_less)
{
    void (*const changes[])(int, struct work *) = {change_load, change_schedule,
                                                   change_schedule_often};

    for (int i = 0; i < COUNT_OF(changes); i++) {
        struct scenario scenario = scenario_default((uint64_t)i);

        scenario.steps = 900;
        scenario.shape_work = changes[i];
        job_compare(&scenario, &runs);
        assert_in_range(history->probes, 0, 3 * PROBES);
        assert_null(memchr(runs.tuned.probed + 450, true, 450));
        assert_between(true_slowdown(&runs, 450, scenario.steps), -0.001, scenario.slowdown);
    }
}

static void scale_work(struct work *work, double factor)
{
    for (int stage = 0; stage < JOB_GPUS_MAX; stage++) {
        work->forward_s[stage] *= factor;
        work->backward_s[stage] *= factor;
    }
}

static void add_long_batches(int step, struct work *work)
{
    scale_work(work, step % 30 == 29 ? 1.1 : 1);
}

TEST(a_long_batch_now_and_then_is_not_blamed_on_the_plan)
{
    struct scenario scenario = scenario_default(1);

    scenario.steps = 300;
    scenario.shape_work = add_long_batches;
    job_compare(&scenario, &runs);
    assert_int_equal(history->recalibrations + history->backoffs, 0);
    assert_holds_slowdown(&scenario, history->first_planned_step);
}

static void disturb_briefly(int step, struct work *work)
{
    scale_work(work, step >= 60 && step < 70 ? 1.08 : 1);
}

TEST(a_passing_disturbance_costs_no_probes)
{
    struct scenario scenario = scenario_default(1);

    scenario.shape_work = disturb_briefly;
    job_compare(&scenario, &runs);
    assert_int_equal(history->probes, PROBES);
    assert_holds_slowdown(&scenario, history->first_planned_step);
    assert_between(true_saving(&runs, 85, scenario.steps), 0.09, 1);
}

static void vary_wildly_at_first(int step, struct work *work)
{
    scale_work(work, step < 100 && step % 2 ? 1.2 : 1);
}

TEST(steps_that_vary_wildly_are_left_alone_until_they_settle)
{
    struct scenario scenario = scenario_default(1);

    scenario.steps = 250;
    scenario.shape_work = vary_wildly_at_first;
    job_compare(&scenario, &runs);
    assert_contains(runs.tuned.said, "vary too much");
    assert_in_range(history->first_planned_step, 100, 200);
    assert_holds_slowdown(&scenario, history->first_planned_step);
}

RUN_TESTS(T(a_somewhat_wrong_profile_is_backed_off_from),
          T(a_very_wrong_profile_is_dropped_within_a_few_steps_and_learnt_again),
          T(a_profile_that_turns_wrong_is_backed_off_from),
          T(a_power_throttled_h100_is_held_to_its_own_baseline),
          T(clock_changes_as_long_as_a_pass_cost_saving_and_not_time),
          T(a_changed_workload_is_learnt_again_and_reported_on_its_own),
          T(compilation_checkpoints_and_evaluation_do_not_mislead),
          T(a_long_batch_now_and_then_is_not_blamed_on_the_plan),
          T(steps_that_vary_wildly_are_left_alone_until_they_settle),
          T(a_passing_disturbance_costs_no_probes),
          T(a_job_that_keeps_changing_is_probed_less_and_less))
