/*
 * What jobs save under `run`, in virtual time, judged by the simulator's own totals.
 *
 * A saving depends on the seed, so the mean over several seeds must reach a target, and each run
 * only a floor, which leaves room for the guard to back off without need. The slowdown is a
 * promise, and every run must keep it. SEED_SHIFT=N in the environment adds N to every seed.
 */
#include "support/virtual_kernels.h"

#include <stdlib.h>
#include <string.h>

enum { SEEDS = 4 };

struct expected {
    double mean, least; /* savings */
    int planned_by;     /* a step */
    int seeds;          /* 0 for SEEDS */
};

static struct comparison runs;
static const struct history *const history = &runs.tuned.history;

static uint64_t shifted(uint64_t seed)
{
    const char *shift = getenv("SEED_SHIFT");

    seed += shift ? strtoull(shift, NULL, 10) : 0;
    set_case("seed %llu", (unsigned long long)seed);
    return seed;
}

/* Checks what every run must do, and returns its saving from that step on. */
static double judge_run(const struct scenario *scenario, long first)
{
    /* No finite run can show a slowdown of exactly nothing. */
    double allowed = scenario->slowdown > 0 ? scenario->slowdown : 0.002;

    assert_between(true_slowdown(&runs, first, scenario->steps), -0.001, allowed);
    assert_int_equal(runs.tuned.obstacles, 0);
    assert_int_equal(runs.tuned.locked_gpus, 0);
    assert_int_equal(runs.tuned.synchronisations, 0);
    return true_saving(&runs, first, scenario->steps);
}

/* Runs the same job once before, with another seed. */
static void fill_cache(struct scenario scenario)
{
    folder_remove(scenario.cache_folder);
    scenario.setup.seed += SEEDS;
    job_run(&scenario, &runs.tuned);
    assert_false(history->reused_profile);
}

/* From the first plan to the end, the job saves as expected, and reports that truly. */
static void assert_saves(struct scenario scenario, struct expected expected)
{
    uint64_t first_seed = scenario.setup.seed;
    struct tally savings = {0}, errors = {0};

    for (int i = 0; i < (expected.seeds ? expected.seeds : SEEDS); i++) {
        scenario.setup.seed = shifted(first_seed + i);
        if (scenario.cache_folder)
            fill_cache(scenario);
        job_compare(&scenario, &runs);

        struct account account = ledger_headline(&history->ledger);
        double saving = judge_run(&scenario, history->first_planned_step);
        double error = account_saving(&account).value - saving;

        assert_between(saving, expected.least, 1);
        assert_near(error, 0, 0.015);
        assert_between(true_saving(&runs, 1, scenario.steps), 0.02, 1); /* probes included */
        assert_in_range(history->first_planned_step, 1, expected.planned_by);
        assert_int_equal(history->reused_profile, scenario.cache_folder != NULL);
        assert_int_equal(history->probes, scenario.cache_folder ? 0 : PROBES);
        tally_add(&savings, saving);
        tally_add(&errors, error);
    }
    print_message("simulated: %.2f%% saved with %g%% allowed, and reported to %+.2f points\n",
                  100 * savings.mean, 100 * scenario.slowdown, 100 * errors.mean);
    set_case("the mean of the seeds up to %llu", (unsigned long long)scenario.setup.seed);
    assert_between(savings.mean, expected.mean, 1);
    assert_near(errors.mean, 0, 0.0075);
}

TEST(gpt3_is_learnt_in_30_steps_and_saves_14_percent_at_half_a_percent)
{
    SCRATCH(arena);
    struct profile profile;

    read_gpt3_profile(&arena, &profile);
    assert_saves(scenario_gpt3(&profile, 1001),
                 (struct expected){.mean = 0.141, .least = 0.13, .planned_by = 30, .seeds = 8});
}

TEST(more_slowdown_buys_more_saving)
{
    struct scenario scenario = scenario_default(1);

    assert_saves(scenario, (struct expected){.mean = 0.10, .least = 0.08, .planned_by = 30});
    scenario.slowdown = 0.05;
    assert_saves(scenario, (struct expected){.mean = 0.15, .least = 0.14, .planned_by = 30});
    scenario.slowdown = 0;
    assert_saves(scenario, (struct expected){.mean = 0.06, .least = 0.03, .planned_by = 60});
}

TEST(replicas_share_one_plan)
{
    struct scenario scenario = scenario_default(2);

    scenario.setup.gpus = 8;
    scenario.stages = 4;
    assert_saves(scenario, (struct expected){.mean = 0.10, .least = 0.08, .planned_by = 30});
}

TEST(steps_shorter_than_the_counters_period_are_learnt_too)
{
    struct scenario scenario = scenario_default(3);

    scenario.setup.switch_s = 0.0002;
    scenario.forward_s = 0.002;
    scenario.slowdown = 0.05;
    scenario.steps = 800;
    assert_saves(scenario, (struct expected){.mean = 0.13, .least = 0.10, .planned_by = 200});
}

static void work_as_pipeline_c(int step, struct work *work)
{
    (void)step;
    work->forward_s[3] = 0.0168;
    work->backward_s[3] = 2 * 0.0168;
}

/* This test and the next three model the jobs that other tests run in real time. */
TEST(the_c_example_saves)
{
    struct scenario scenario = scenario_default(1);

    scenario.microbatches = 6;
    scenario.forward_s = 0.015;
    scenario.shape_work = work_as_pipeline_c;
    scenario.steps = 60;
    assert_saves(scenario, (struct expected){.mean = 0.09, .least = 0.06, .planned_by = 45});
}

static void work_as_train_py(int step, struct work *work)
{
    (void)step;
    work->forward_s[1] = 0.036;
    work->backward_s[1] = 2 * 0.036;
}

TEST(the_pytorch_example_saves)
{
    struct scenario scenario = scenario_default(1);

    scenario.setup.gpus = 2;
    scenario.microbatches = 4;
    scenario.forward_s = 0.027;
    scenario.shape_work = work_as_train_py;
    scenario.slowdown = 0.02;
    scenario.steps = 130;
    assert_saves(scenario, (struct expected){.mean = 0.09, .least = 0.06, .planned_by = 45});
}

TEST(small_loops_save_with_their_passes_marked_or_hidden)
{
    struct scenario scenario = scenario_loop(1);

    scenario.setup.gpus = 3;
    scenario.microbatches = 1;
    scenario.forward_s = 0.03;
    scenario.optimizer_s = 1e-4;
    scenario.slowdown = 0.1;
    scenario.steps = 200;
    assert_saves(scenario, (struct expected){.mean = 0.11, .least = 0.08, .planned_by = 150});

    scenario.setup.gpus = 1;
    scenario.forward_s = 0.1;
    scenario.hides_passes = true;
    scenario.slowdown = 0.15;
    scenario.steps = 100;
    assert_saves(scenario, (struct expected){.mean = 0.15, .least = 0.12, .planned_by = 60});
}

TEST(the_kernels_example_saves_what_was_predicted)
{
    enum { JUDGED_STEPS = 40 };
    struct scenario scenario = scenario_transformer(1, 1, 1);
    struct tally errors = {0};

    scenario.setup.switch_s = 0.001;
    scenario.hides_passes = scenario.memory_clock = true;
    scenario.slowdown = 0.02;
    scenario.steps = 240;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        scenario.setup.seed = shifted(seed);
        job_compare(&scenario, &runs);
        double saving = judge_run(&scenario, scenario.steps - JUDGED_STEPS);

        assert_between(saving, 0.015, 1);
        assert_near(history->regions.saving, saving, 0.02);
        assert_in_range(history->regions.scheduled, JUDGED_STEPS + 1, scenario.steps);
        assert_int_equal(history->regions.mismatched, 0);
        tally_add(&errors, history->regions.saving - saving);
    }
    assert_near(errors.mean, 0, 0.01);
}

TEST(the_same_job_starts_planned_next_time_and_another_does_not)
{
    struct path cache = scratch_path("cache");
    struct scenario scenario = scenario_default(4);

    scenario.cache_folder = cache.text;
    scenario.steps = 60;
    assert_saves(scenario, (struct expected){.mean = 0.10, .least = 0.08, .planned_by = 8});

    scenario.setup.seed = shifted(5);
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
        assert_int_equal(history->probes, PROBES);
    }
}

TEST(the_polls_that_virtual_time_leaves_out_change_nothing)
{
    struct scenario scenarios[] = {scenario_default(1), scenario_loop(1), scenario_loop(1)};

    scenarios[2].faults[0] = "cuEventQuery,code=999,after=18s";
    for (int i = 0; i < COUNT_OF(scenarios); i++) {
        scenarios[i].setup.seed = shifted(1);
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
          T(steps_shorter_than_the_counters_period_are_learnt_too), T(the_c_example_saves),
          T(the_pytorch_example_saves), T(small_loops_save_with_their_passes_marked_or_hidden),
          T(the_kernels_example_saves_what_was_predicted),
          T(the_same_job_starts_planned_next_time_and_another_does_not),
          T(the_polls_that_virtual_time_leaves_out_change_nothing))
