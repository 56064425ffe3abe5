/*
 * Pins every order that seeded jobs are given, as a count and a hash. A change that should alter no
 * decision must leave these alone. One that is meant to alter decisions updates them, and the tests
 * of savings and budgets then judge it.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "support/virtual_budget.h"
#include "support/virtual_kernels.h"

static long count;
static uint64_t hash;

static void hash_order(const json_t *message)
{
    enum message_type type = message_type(message);
    bool is_schedule = type == MESSAGE_KERNELS && json_object_get(message, "score");

    if (type != MESSAGE_ORDER && type != MESSAGE_STOP && type != MESSAGE_SITE_ORDER &&
        type != MESSAGE_CLOCK && type != MESSAGE_LIMIT && type != MESSAGE_SHAPE && !is_schedule)
        return;
    char *text = json_dumps(message, JSON_COMPACT | JSON_SORT_KEYS | JSON_REAL_PRECISION(5));
    require(text);
    hash = text_hash(hash, text, strlen(text));
    count++;
    free(text);
}

static void start_pinning(void)
{
    count = 0;
    hash = TEXT_HASH_START;
    port_observer = hash_order;
}

static void assert_orders(const char *pinned)
{
    char found[64];

    text_format(found, sizeof found, "%ld %016" PRIx64, count, hash);
    assert_string_equal(found, pinned);
}

static void assert_job(struct scenario scenario, const char *pinned)
{
    static struct job_result result;

    start_pinning();
    job_run(&scenario, &result);
    assert_orders(pinned);
}

TEST(a_pipeline)
{
    assert_job(scenario_default(1), "476 36c909ccd9187367");
}

TEST(a_pipeline_with_slow_clock_changes)
{
    struct scenario scenario = scenario_default(2);

    scenario.setup.switch_s = 0.03;
    scenario.slowdown = 0.05;
    scenario.steps = 80;
    assert_job(scenario, "316 fdf68bc856e8c79b");
}

static void unbalance_and_checkpoint(int step, struct work *work)
{
    work->load[1] = work->load[2] = 0.8;
    work->pause_s = step % 70 == 69 ? 3 : 0;
}

TEST(a_loop_with_light_replicas_and_checkpoints)
{
    struct scenario scenario = scenario_loop(3);

    scenario.slowdown = 0.02;
    scenario.shape_work = unbalance_and_checkpoint;
    assert_job(scenario, "1596 42c97556463195ed");
}

static void change_schedule(int step, struct work *work)
{
    work->microbatches = step < 55 ? 8 : 6;
}

TEST(a_pipeline_whose_schedule_changes)
{
    struct scenario scenario = scenario_default(4);

    scenario.shape_work = change_schedule;
    assert_job(scenario, "476 69114821afb78fa5");
}

static void straggle(int step, struct work *work)
{
    work->load[5] = step >= 50 && step < 75 ? 1.2 : 1;
}

TEST(two_pipelines_with_a_straggler)
{
    struct scenario scenario = scenario_default(5);

    scenario.setup.gpus = 8;
    scenario.stages = 4;
    scenario.steps = 100;
    scenario.shape_work = straggle;
    assert_job(scenario, "792 7b2b4c9a3ef80e3f");
}

static struct power_cap cut_then_pause(long step, double now_s)
{
    return (struct power_cap){step >= 40 && step < 60 ? 220 : 400, 400, now_s > 130 && now_s < 145};
}

TEST(a_pipeline_in_a_site)
{
    struct scenario scenario = scenario_default(6);

    scenario.power_cap = cut_then_pause;
    scenario.pausable = true;
    scenario.steps = 90;
    assert_job(scenario, "500 ac1250a44490335b");
}

TEST(a_pipeline_with_kernel_regions)
{
    struct scenario scenario = scenario_transformer(4, 1, 7);

    scenario.setup.switch_s = 0.001;
    scenario.memory_clock = true;
    scenario.steps = 100;
    assert_job(scenario, "442 daceddba86b53ef1");
}

static struct budget_job *job;

static void start_budget(int gpus, double budget_w, bool privileged, bool steers)
{
    start_pinning();
    job = budget_job_start(
        machine_start(machine_setup(gpus, 8)), privileged,
        (struct lever_options){.budget = {{budget_w, 0.01, 1}, 1, steers, .policy = NULL}});
}

static void generate_and_update(void)
{
    int size = budget_job_begin_batch(job, (struct batch_shape){.concurrency = 16}, false)
                   .shape.concurrency;
    int waves = (16 + size - 1) / size;

    budget_job_note(job, ROLLOUT_PHASE, 0);
    budget_job_work(job, 0, waves, 0.2 + 0.05 * size);
    budget_job_note(job, "", 1000);
    budget_job_work(job, 0, 2, 0.2);
}

TEST(a_budget_that_is_cut)
{
    start_budget(4, 1000, true, false);
    for (int step = 0; step < 200; step++) {
        if (step == 120)
            budget_policy_set_budget(&job->control->budget, 500);
        budget_job_work(job, ALL_GPUS, 0.5, 1);
        budget_job_note(job, "", 1000);
    }
    budget_job_finish(job, 400);
    assert_orders("28 606859a7d3ab2bbd");
}

TEST(waves_without_privilege)
{
    start_budget(1, 250, false, true);
    for (int batch = 0; batch < 60; batch++)
        generate_and_update();
    budget_job_finish(job, 400);
    assert_orders("60 6cd3dd537f3b33a7");
}

TEST(a_sweep)
{
    struct sweep_request request = {.rounds = 2, .seed = 1};

    for (int lever = 0; lever < LEVERS; lever++)
        request.wanted[lever] = true;
    start_pinning();
    job = budget_job_start(machine_start(machine_setup(1, 9)), true,
                           (struct lever_options){&request, .turn_s = 3});
    for (int batch = 0; batch < 60; batch++)
        generate_and_update();
    budget_job_finish(job, 400);
    assert_orders("89 7089319512960d0b");
}

RUN_TESTS(T(a_pipeline), T(a_pipeline_with_slow_clock_changes),
          T(a_loop_with_light_replicas_and_checkpoints), T(a_pipeline_whose_schedule_changes),
          T(two_pipelines_with_a_straggler), T(a_pipeline_in_a_site),
          T(a_pipeline_with_kernel_regions), T(a_budget_that_is_cut), T(waves_without_privilege),
          T(a_sweep))
