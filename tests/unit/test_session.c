/* What one session does at once, in virtual time: saving, recording, a budget and a dry run. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/runs/run_files.h"
#include "base/json.h"
#include "base/text.h"
#include "support/virtual_kernels.h"

static struct comparison runs;

static double value_at(const json_t *summary, const char *object, const char *key)
{
    return number_at(json_object_get(summary, object), key);
}

static struct cost cost_of_steps(const struct job_result *result, int first, int end)
{
    const struct cost *from = &result->truth[first - 1], *to = &result->truth[end - 1];

    return (struct cost){to->time_s - from->time_s, to->energy_j - from->energy_j};
}

/* The truth about the job without Wattshed comes second, since it replaces the machine. */
static const json_t *run_and_compare(const struct scenario *scenario)
{
    const json_t *summary = job_run(scenario, &runs.tuned)->summary.json;

    job_run_plain(scenario, &runs.plain);
    return summary;
}

TEST(a_run_accounts_for_the_job_whose_energy_it_saves)
{
    struct scenario scenario = scenario_default(1);
    const json_t *summary = run_and_compare(&scenario);
    struct cost all = runs.tuned.truth[scenario.steps - 1];
    long first = runs.tuned.history.first_planned_step;

    assert_near(value_at(summary, "saving", "value"), true_saving(&runs, first, scenario.steps),
                0.01);
    assert_between(value_at(summary, "saving", "value"), 0.05, 0.3);
    assert_near(number_at(summary, "energy_j") / all.energy_j, 1, 0.01);
    assert_near(value_at(summary, "job", "steps"), number_at(summary, "steps"), 1);
    assert_near(value_at(summary, "job", "step_energy_j") / (all.energy_j / scenario.steps), 1,
                0.02);
    assert_near(number_at(summary, "gpus"), 4, 0);
    assert_near(number_at(summary, "recorded_gpus"), 4, 0);
}

TEST(a_killed_run_gives_the_saving_that_a_finished_one_would)
{
    struct scenario scenario = scenario_default(2);
    double finished = value_at(job_run(&scenario, &runs.tuned)->summary.json, "saving", "value");

    scenario.killed = true;

    const json_t *summary = job_run(&scenario, &runs.tuned)->summary.json;
    assert_near(value_at(summary, "saving", "value"), finished, 0.002);
    assert_between(number_at(summary, "steps"), (double)runs.tuned.steps - 2,
                   (double)runs.tuned.steps);
    assert_true(number_at(summary, "saved_j") > 0 && number_at(summary, "energy_j") > 0);
}

/* Each window starts with a step, and is the fewest steps that last a second. */
static double true_share_over(const struct scenario *scenario, int first)
{
    int over = 0, windows = 0;

    for (int step = first, end = first + 1; end <= scenario->steps; end++) {
        struct cost cost = cost_of_steps(&runs.tuned, step, end);

        if (cost.time_s < 1)
            continue;
        over += cost.energy_j / cost.time_s > scenario->budget_w;
        windows++;
        end = ++step;
    }
    return (double)over / windows;
}

static void assert_held(const json_t *summary, const struct scenario *scenario, int first)
{
    assert_between(true_share_over(scenario, first), 0, 0.01);
    assert_between(value_at(summary, "budget", "over_budget"), 0, 0.01);
    assert_int_equal(runs.tuned.obstacles, 0);
    assert_int_equal(runs.tuned.locked_gpus, 0);
}

#define PROBING_COST 0.01 /* of the time: two more rounds, which are outside the allowance */

/* Compares the job's later steps with those of the same job under the budget alone. */
static void check_plan_beneath_budget(struct scenario scenario, double budget_w,
                                      double least_saving)
{
    enum { SETTLED = 100 };

    set_case("%g W and %d steps", budget_w, scenario.steps);
    scenario.budget_w = budget_w;
    scenario.slowdown = 0.05;

    const json_t *summary = job_run(&scenario, &runs.tuned)->summary.json;
    assert_held(summary, &scenario, SETTLED);
    assert_in_range(runs.tuned.history.first_planned_step, 1, 60);
    assert_between(value_at(summary, "slowdown", "value"), 0, scenario.slowdown);
    job_measure(&scenario, &runs.plain);
    assert_between(true_saving(&runs, SETTLED, scenario.steps), least_saving, 1);
    assert_between(true_slowdown(&runs, SETTLED, scenario.steps), 0,
                   scenario.slowdown + PROBING_COST);
}

TEST(each_pass_is_planned_beneath_a_budget)
{
    struct scenario pipeline = scenario_default(3), quick = pipeline, loop = scenario_loop(3);

    pipeline.steps = 300;
    quick.forward_s = 0.015; /* so that probes would make room for the limit to be raised */
    quick.microbatches = 6;
    quick.steps = loop.steps = 1000;
    check_plan_beneath_budget(pipeline, 2000, 0.14);
    check_plan_beneath_budget(pipeline, 1060, 0.05);
    check_plan_beneath_budget(quick, 1100, 0.08);
    check_plan_beneath_budget(loop, 1060, 0.04);
}

static struct power_cap pause_for_a_while(long step, double now_s)
{
    (void)step;
    return (struct power_cap){400, 400, now_s > 60 && now_s < 90};
}

TEST(a_job_under_a_budget_can_be_paused_by_its_site)
{
    struct scenario scenario = scenario_loop(4);

    scenario.budget_w = 1200;
    scenario.power_cap = pause_for_a_while;
    scenario.pausable = true;

    const json_t *summary = job_run(&scenario, &runs.tuned)->summary.json;
    assert_between(runs.tuned.paused_s, 27, 30.5);
    assert_near(value_at(summary, "site", "pauses"), 1, 0);
    assert_true(json_is_object(json_object_get(summary, "budget")));
}

TEST(kernel_regions_work_beneath_a_budget)
{
    struct scenario scenario = scenario_transformer(4, 1, 5);

    scenario.setup.switch_s = 0.001;
    scenario.memory_clock = true;
    scenario.budget_w = 4000;
    assert_held(job_run(&scenario, &runs.tuned)->summary.json, &scenario, 1);
    assert_true(runs.tuned.history.regions.scheduled > 0);
}

static int count_lines(const char *folder, const char *name, const char *part)
{
    struct error error;
    struct path path;
    char line[256];
    int count = 0;

    assert_ok(path_join(&path, folder, name, &error), &error);
    FILE *file = fopen(path.text, "re");
    require(file);
    while (fgets(line, sizeof line, file))
        count += strstr(line, part) != NULL;
    fclose(file);
    return count;
}

TEST(a_dry_run_writes_down_its_requests_and_changes_and_claims_nothing)
{
    struct scenario scenario = scenario_default(6);
    struct path cache = scratch_path("dry-cache");

    scenario.dry_run = true;
    scenario.cache_folder = cache.text;
    for (int budgeted = 0; budgeted < 2; budgeted++) {
        scenario.budget_w = 800 * budgeted;

        struct virtual_session *run = job_run(&scenario, &runs.tuned);
        const json_t *summary = run->summary.json;
        int clocks = count_lines(run->folder.text, REQUESTS_FILE, ",core_mhz,");
        int limits = count_lines(run->folder.text, REQUESTS_FILE, ",limit_w,");

        assert_int_equal(runs.tuned.setter_calls, 0);
        assert_true(clocks > 0 && (limits > 0) == budgeted);
        assert_near(value_at(summary, "dry_run", "requests"), clocks + limits, 0);
        assert_true(isnan(value_at(summary, "saving", "value")) &&
                    json_is_null(json_object_get(summary, "saved_j")));
        assert_true(json_is_null(json_object_get(summary, "predicted")));
        assert_null(strstr(runs.tuned.said, "less energy"));
        assert_false(folder_has(run->folder.text, "profile-1.csv") || folder_has(cache.text, "."));

        job_run_plain(&scenario, &runs.plain);
        assert_near(true_saving(&runs, 1, scenario.steps), 0, 1e-3);
    }
}

/* A run may end just after a row, or long before its first interval has. */
TEST(a_long_interval_loses_no_energy_however_long_the_run)
{
    static const struct lever_options levers = {.budget = {{1e6, 0.01, 1}, .node_share = 1}};
    static const double lengths_s[] = {3, 4.6, 9, 34, 61, 66, 126, 190};

    for (int i = 0; i < 2 * COUNT_OF(lengths_s); i++) {
        struct sim_world *world = machine_start(machine_setup(1, 7));
        struct session_options options = {.interval_s = 60, .levers = i % 2 ? &levers : NULL};
        struct virtual_session *run = virtual_open(world, options);

        set_case("%g s %s a budget", lengths_s[i / 2], i % 2 ? "under" : "without");
        virtual_run_until(run, lengths_s[i / 2] - 1.5, true);
        virtual_run_until(run, lengths_s[i / 2], false);
        sensor_poll(run->session.recorder.gpus->sensor, world->now_s);
        assert_true(virtual_finish(run));
        assert_near(number_at(run->summary.json, "energy_j"), world->gpus->energy_j, 10);
        assert_int_equal(count_warnings(&run->warnings, "gap"), 0);
    }
}

TEST(a_sensor_may_still_write_after_its_folder_is_discarded)
{
    struct virtual_session *run = virtual_measure(machine_start(machine_setup(1, 8)), 0.1);

    run_folder_discard(&run->session.folder);
    virtual_run_until(run, 2, true);
    assert_int_equal(run->session.recorder.warnings.count, 0);
    assert_false(folder_has(run->folder.text, "."));
    session_free(&run->session);
}

TEST(kernels_are_not_timed_beneath_a_budget_that_binds_and_the_summary_says_why)
{
    struct scenario scenario = scenario_transformer(1, 1, 5);

    scenario.budget_w = 220;
    job_run(&scenario, &runs.tuned);
    assert_int_equal(runs.tuned.history.regions.launches, 0);
    assert_contains(runs.tuned.history.regions.stop_reason, "a power limit held the job back");
}

RUN_TESTS(T(a_long_interval_loses_no_energy_however_long_the_run),
          T(a_sensor_may_still_write_after_its_folder_is_discarded),
          T(kernels_are_not_timed_beneath_a_budget_that_binds_and_the_summary_says_why),
          T(a_run_accounts_for_the_job_whose_energy_it_saves),
          T(a_killed_run_gives_the_saving_that_a_finished_one_would),
          T(each_pass_is_planned_beneath_a_budget),
          T(a_job_under_a_budget_can_be_paused_by_its_site),
          T(kernel_regions_work_beneath_a_budget),
          T(a_dry_run_writes_down_its_requests_and_changes_and_claims_nothing))
