/* A budget without privilege, whole and in virtual time. Power is the simulator's own. */
#include "support/paused_job.h"

#include <math.h>
#include <string.h>

#include "rank/rank.h"

#define WAKING_S 0.004 /* in a step, since ranks leave each pause up to a poll apart */

static struct paused_job short_job(uint64_t seed)
{
    struct paused_job job = paused_job_default(seed);

    job.seconds = 30;
    return job;
}

static struct pausing_truth assert_held(const struct paused_job *job, double least_of_ideal)
{
    struct pausing_truth truth = paused_job_run(job);

    assert_between(truth.over, 0, 0.01);
    assert_between(truth.of_ideal, least_of_ideal, 1.01);
    assert_null(strstr(truth.said, "warning"));
    return truth;
}

TEST(loops_keep_their_budget_with_nearly_all_the_steps_that_ideal_pauses_allow)
{
    static const struct {
        double pass_s, spread;
        int microbatches;
    } shapes[] = {{0.01, 0, 1}, {0.06, 0, 1}, {0.093, 0, 12}, {0.04, 0.3, 1}, {0.04, 0.3, 16}};

    for (int seed = 0; seed < 4 * COUNT_OF(shapes); seed++) {
        struct paused_job job = paused_job_default((uint64_t)seed);

        job.scenario.setup.gpus = 1 + seed % 2;
        job.scenario.setup.model = seed / 2 % 2 ? "h100" : "a100";
        job.scenario.keeps_pace = seed % 3 == 0;
        job.scenario.forward_s *= shapes[seed / 4].pass_s / 0.1;
        job.scenario.length_spread = shapes[seed / 4].spread;
        job.scenario.microbatches = shapes[seed / 4].microbatches;
        assert_held(&job, 0.95);
    }
}

TEST(the_user_is_told_what_pauses_can_hold_and_what_they_cost)
{
    struct paused_job job = short_job(1);
    struct pausing_truth truth = assert_held(&job, 0.92);
    struct pause_result paused = truth.reported.paused;

    assert_contains(truth.said, "mean power and not peaks");
    assert_contains(truth.said, "the shortest window that pauses can hold is 0.1");
    assert_string_equal(truth.reported.lever, "pause");
    assert_near(truth.reported.over, truth.over, 0.005);
    assert_near(paused.shortest_window_s, 0.1 / (1 - truth.idle_share), 0.015);
    assert_near(paused.paused_s / job.seconds, truth.idle_share, 0.01);
    assert_near(paused.paused_j / paused.paused_s, 2 * 80, 8);
    assert_near(truth.reported.speed_change.value, -truth.idle_share, 0.01);
    assert_near(truth.recorded_gpu_s, 2 * paused.paused_s, 0.02);
}

static void lighten_a_rank(int step, struct work *work)
{
    (void)step;
    work->load[1] = 0.4;
}

TEST(no_rank_spins_in_a_collective_for_longer_than_without_pauses)
{
    for (int seed = 0; seed < 6; seed++) {
        struct paused_job job = short_job((uint64_t)seed);

        job.scenario.forward_s /= 2;
        job.scenario.keeps_pace = seed % 2;
        job.scenario.layers = seed / 2 == 0 ? 4 : 0;
        job.scenario.shape_work = seed / 2 == 1 ? lighten_a_rank : NULL;
        job.scenario.length_spread = seed / 2 == 2 ? 0.3 : 0;

        struct pausing_truth truth = assert_held(&job, 0.93);
        assert_between(truth.spinning_s, 0, 1.1 * truth.plain_spin_s + WAKING_S);
    }
}

TEST(nodes_that_pause_separately_keep_the_budget)
{
    struct paused_job job = short_job(1);

    job.scenario.setup.gpus = 4;
    job.scenario.nodes = 2;
    job.scenario.forward_s /= 2;

    struct pausing_truth truth = paused_job_run(&job);
    assert_between(truth.over, 0, 0.01);
    assert_between(truth.of_ideal, 0.93, 1);
    assert_between(truth.spinning_s, 0, 0.1); /* which is about a step's pauses */
    ;
}

TEST(a_pipeline_pauses_between_steps_and_is_told_the_window_for_that)
{
    struct paused_job job = paused_job_default(1);

    job.scenario.stages = 2;
    job.scenario.microbatches = 6;

    struct pausing_truth truth = paused_job_run(&job);
    assert_contains(truth.said, "warning: the budget is not held in every window");
    assert_contains(truth.said, "pipeline's steps");
    assert_between(truth.mean_share, 0.9, 1.02);
    assert_between(truth.spinning_s, 0, truth.plain_spin_s + WAKING_S);
    assert_contains(truth.said, "add --window 3s");

    job.window_s = 3;
    assert_held(&job, 0.7);
}

TEST(a_job_that_marks_only_long_steps_keeps_its_mean)
{
    struct paused_job job = paused_job_default(1);

    job.scenario.hides_passes = true;
    job.scenario.microbatches = 6;

    struct pausing_truth truth = paused_job_run(&job);
    assert_contains(truth.said, "add --window 2s");
    assert_between(truth.mean_share, 0.95, 1.02);
}

TEST(a_long_window_is_held_without_long_pauses)
{
    struct paused_job job = paused_job_default(1);

    job.window_s = 10;
    assert_between(assert_held(&job, 0.97).longest_idle_s, 0, 1);
}

TEST(a_budget_above_the_jobs_draw_costs_next_to_nothing)
{
    struct paused_job job = short_job(1);

    job.budget_share = 1.1;
    assert_between(assert_held(&job, 0.995).reported.paused.paused_s, 0, 0.2);
}

TEST(a_budget_below_idle_power_is_named_and_the_job_goes_on)
{
    struct paused_job job = short_job(1);

    job.budget_share = 0.15;

    struct pausing_truth truth = paused_job_run(&job);
    assert_contains(truth.said, "the budget cannot be held: the GPUs draw 16");
    assert_near(truth.idle_share, 1 - LEAST_WORKING_SHARE, 0.02);
    assert_between(truth.longest_idle_s, 0, 2);
}

TEST(a_cut_in_the_budget_is_followed_at_once)
{
    struct paused_job job = short_job(1);

    job.cut_s = 10;
    job.cut_share = 0.5;
    assert_between(assert_held(&job, 0.6).mean_share, 0.9, 1);
}

TEST(gpus_without_a_rank_count_too)
{
    struct paused_job job = short_job(1);

    job.scenario.setup.gpus = 1;
    job.scenario.forward_s /= 2;
    job.other_gpus = 1;
    assert_held(&job, 0.92);
}

TEST(a_session_that_hangs_lifts_no_budget_and_one_that_dies_ends_the_pauses)
{
    struct paused_job job = short_job(1);

    job.session_hangs_s = 10;
    assert_between(paused_job_run(&job).over, 0, 0.01);
    job.session_hangs_s = 0;
    job.session_dies_s = 10;
    assert_near(paused_job_run(&job).mean_share, 1 / job.budget_share, 0.02);
}

static bool second_rank_stops_following(int who, double now_s)
{
    return who == 1 && now_s > 10;
}

TEST(a_rank_whose_thread_is_stuck_holds_nobody_up)
{
    struct paused_job job = short_job(1);

    job.scenario.is_stopped = second_rank_stops_following;

    struct pausing_truth truth = paused_job_run(&job);
    assert_between(truth.longest_idle_s, 0, 1.1);
    assert_between(truth.of_ideal, 0.8, 1.7);
}

TEST(pauses_go_on_when_the_counter_fails)
{
    static const char *const faults[] = {"stuck-sensor,after=10", "counter-reset,after=10",
                                         "nvmlDeviceGetTotalEnergyConsumption,code=3"};

    for (int i = 0; i < COUNT_OF(faults); i++) {
        struct paused_job job = short_job(1);

        set_case("%s", job.scenario.faults[0] = faults[i]);
        assert_between(paused_job_run(&job).mean_share, 0.85, 1.03);
    }
}

TEST(a_stream_that_captures_a_graph_is_neither_marked_nor_held)
{
    static struct pause_table table = {.window_s = 1, .budget_w = 1};
    static struct rank rank;
    struct sim_world *world = machine_start(machine_setup(1, 1));
    void *stream = machine_use_gpu(0);
    CUgraph graph;

    rank_open(&rank, &(struct rank_options){0, 1, world->gpus->uuid, .pauses = &table}, 0);
    cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    assert_near(rank_wait_s(&rank, MARK_STEP, (struct op){0}, stream, 0), 0, 0);
    rank_mark(&rank, MARK_STEP, (struct op){0}, stream);
    assert_int_equal(cuStreamEndCapture(stream, &graph), CUDA_SUCCESS);
    assert_true(rank_wait_s(&rank, MARK_STEP, (struct op){0}, stream, 0) > 0);
    rank_close(&rank);
}

/* Two ranks that are deep in debt, of which only the first goes on to pause points. */
TEST(a_rank_that_evaluates_alone_is_not_paused_while_the_others_wait)
{
    static struct pause_table table = {.window_s = 1, .budget_w = 200};
    static struct pauser pausers[2];
    const struct pause_place point = {AFTER_PAUSE_POINT, {0}}, pass = {IN_BACKWARD, {0}};
    double now_s = 1;

    for (int i = 0; i < 2; i++)
        pauser_open(&pausers[i], &table, 2, now_s);
    pauser_pass(pausers, point, true);
    for (int tick = 1; tick <= 50; tick++) {
        now_s += 0.1;
        for (int i = 0; i < 2; i++)
            pauser_post(&pausers[i], i ? "GPU-1" : "GPU-0", 400, (struct counter_step){0}, now_s);
        if (tick > 3 && tick <= 10)
            assert_true(pauser_holds(pausers, point, now_s));
    }
    assert_false(pauser_holds(pausers, point, now_s));
    assert_true(pauser_holds(pausers, pass, now_s));
}

RUN_TESTS(T(loops_keep_their_budget_with_nearly_all_the_steps_that_ideal_pauses_allow),
          T(the_user_is_told_what_pauses_can_hold_and_what_they_cost),
          T(no_rank_spins_in_a_collective_for_longer_than_without_pauses),
          T(nodes_that_pause_separately_keep_the_budget),
          T(a_pipeline_pauses_between_steps_and_is_told_the_window_for_that),
          T(a_job_that_marks_only_long_steps_keeps_its_mean),
          T(a_long_window_is_held_without_long_pauses),
          T(a_budget_above_the_jobs_draw_costs_next_to_nothing),
          T(a_budget_below_idle_power_is_named_and_the_job_goes_on),
          T(a_cut_in_the_budget_is_followed_at_once), T(gpus_without_a_rank_count_too),
          T(a_session_that_hangs_lifts_no_budget_and_one_that_dies_ends_the_pauses),
          T(a_rank_whose_thread_is_stuck_holds_nobody_up), T(pauses_go_on_when_the_counter_fails),
          T(a_stream_that_captures_a_graph_is_neither_marked_nor_held),
          T(a_rank_that_evaluates_alone_is_not_paused_while_the_others_wait))
