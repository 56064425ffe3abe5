/* Jobs under a ramp in virtual time, judged by the simulator's true power. */
#include "support/checkpointing_job.h"
#include "support/draw.h"
#include "support/virtual_budget.h"

#include "base/environment.h"
#include "base/json.h"
#include "policy/budget/pause_table.h"
#include "rank/filler.h"
#include "report/ramp_report.h"

enum { GPUS = 8, USUAL_DRAWS = 16, TOP_W = 700, LEAST_W = 200 };

#define RATE 1000.0
#define CLIMB_S 7

static struct budget_job *start_with(struct sim_setup setup, struct budget_options options)
{
    struct budget_job *job =
        budget_job_start(machine_start(setup), true, (struct lever_options){.budget = options});

    lever_control_poll(job->control, job->world->now_s);
    budget_job_idle(job, 0.25); /* as `run` waits for the first limits to act */
    return job;
}

static struct sim_setup h100s(uint64_t seed)
{
    struct sim_setup setup = machine_setup(GPUS, seed);

    set_case("seed %d", (int)seed);
    setup.model = "h100";
    setup.limit_delay_s = 0.1;
    return setup;
}

static struct budget_options ramp_of(double rate_w_per_s, double window_s)
{
    return (struct budget_options){{INFINITY, 0.01, window_s},
                                   .node_share = 1,
                                   .ramp = {rate_w_per_s, window_s, .fills = false}};
}

static struct budget_job *start(double rate_w_per_s, double window_s)
{
    return start_with(h100s(1), ramp_of(rate_w_per_s, window_s));
}

/* Works for about so long, and returns the mean power. */
static double work_for(struct budget_job *job, double seconds, double load)
{
    double from_s = job->world->now_s, from_j = budget_job_energy_j(job);

    while (job->world->now_s < from_s + seconds)
        budget_job_work(job, ALL_GPUS, lesser(0.2, seconds / 3), load);
    return (budget_job_energy_j(job) - from_j) / (job->world->now_s - from_s);
}

static void assert_limits(const struct budget_job *job, double least_w, double most_w)
{
    for (int gpu = 0; gpu < job->world->gpu_count; gpu++)
        assert_between(job->world->gpus[gpu].limit_w, least_w, most_w);
}

static const json_t *finish(struct budget_job *job)
{
    virtual_end(job->virtual);
    budget_job_finish(job, job->world->most_limit_w);
    return json_object_get(job->virtual->summary.json, "ramp");
}

static bool is_true(const json_t *ramp, const char *key)
{
    return json_is_true(json_object_get(ramp, key));
}

static int count_draws(int usual)
{
    return environment("DRAWS") ? (int)environment_number("DRAWS") : usual;
}

TEST(no_pattern_of_dips_breaks_the_ramp)
{
    for (int seed = 1; seed <= count_draws(USUAL_DRAWS); seed++) {
        struct random random = random_stream((uint64_t)seed, 0);
        struct sim_setup setup = h100s((uint64_t)seed);
        double rate = seed % 3 ? RATE : draw_log_between(&random, 800, 3000);

        setup.limit_delay_s = draw_between(&random, 0, 0.15);
        setup.counter_period_s = seed % 2 ? 0.1 : draw_between(&random, 0.09, 0.105);

        struct budget_job *job = start_with(setup, ramp_of(rate, 1));
        while (job->world->now_s < 60) {
            double dip_s = draw_log_between(&random, 0.05, 4);

            work_for(job, draw_log_between(&random, 0.1, 12), 1);
            if (random_below(&random, 3))
                budget_job_idle(job, dip_s);
            else
                work_for(job, dip_s, random_uniform(&random));
        }
        assert_between(job->swings.rise_w, 0.8 * rate, rate);

        const json_t *ramp = finish(job);
        assert_true(is_true(ramp, "rise_held"));
        assert_near(number_at(ramp, "rise_w"), job->swings.rise_w, 0.15 * rate);
    }
}

/* Where the job's power is steady, single readings keep the ramp too. */
TEST(a_steady_job_climbs_evenly_and_then_runs_without_limits)
{
    struct budget_job *job = start(RATE, 1);

    for (int checkpoint = 0; checkpoint < 3; checkpoint++) {
        budget_job_launch(job, ALL_GPUS, 10, 1);
        budget_job_idle(job, CLIMB_S);
        assert_limits(job, TOP_W, TOP_W);

        long calls = job->world->gpus[0].setter_calls;
        budget_job_idle(job, 4);
        assert_int_equal(job->world->gpus[0].setter_calls, calls);
        budget_job_work(job, ALL_GPUS, 0, 1);
        budget_job_idle(job, 2 + checkpoint);
    }
    assert_between(job->swings.step_w, 0.8 * RATE, RATE);
    finish(job);
    assert_between(job->virtual->summary.power_stats.ramps[0].rise_w, 0.8 * RATE, RATE);
    assert_int_equal(budget_job_count_warnings(job, ""), 0);
}

TEST(short_waits_within_steps_cost_nothing)
{
    struct budget_job *job = start(RATE, 1);

    for (int step = 0; step < 100; step++) {
        budget_job_work(job, ALL_GPUS, 0.2, 1);
        budget_job_idle(job, 0.05);
        if (job->world->now_s > 15)
            assert_limits(job, TOP_W, TOP_W);
    }
    assert_between(job->swings.rise_w, 0, RATE);
    finish(job);
}

TEST(idle_gpus_leave_their_part_to_those_that_work_until_they_join)
{
    struct budget_job *job = start(RATE, 1);

    while (job->world->now_s < 5)
        budget_job_work(job, 3, 0.2, 1);
    assert_near(job->world->gpus[3].limit_w, TOP_W, 0);
    work_for(job, CLIMB_S, 1);
    assert_limits(job, TOP_W, TOP_W);
    assert_between(job->swings.rise_w, 0, RATE);
    finish(job);
}

TEST(a_ramp_below_the_lowest_limit_names_the_one_that_can_be_held)
{
    struct budget_job *job = start(100, 1);

    work_for(job, 5, 1);
    assert_int_equal(
        budget_job_count_warnings(job, "can hold --ramp 716W/s, or this ramp with --window 8s"), 1);
    assert_false(is_true(finish(job), "rise_held"));

    job = start(716, 1);
    work_for(job, 2 * CLIMB_S, 1);
    assert_limits(job, TOP_W, TOP_W);
    assert_between(job->swings.rise_w, 600, 716);
    assert_int_equal(budget_job_count_warnings(job, ""), 0);
    finish(job);
}

TEST(a_window_that_was_not_given_is_the_shortest_that_holds_the_ramp)
{
    struct budget_options options = ramp_of(100, 1);

    options.ramp.may_lengthen = true;
    struct budget_job *job = start_with(h100s(1), options);
    assert_int_equal(budget_job_count_warnings(job, "it is 8 s"), 1);
    job->swings = (struct swing_audit){.window_s = 8};
    work_for(job, 70, 1);
    assert_limits(job, TOP_W, TOP_W);
    budget_job_idle(job, 3);
    work_for(job, 20, 1);
    assert_between(job->swings.rise_w, 600, 800);
    assert_int_equal(budget_job_count_warnings(job, ""), 1);
    assert_true(is_true(finish(job), "rise_held"));

    options.ramp.rate_w_per_s = RATE;
    job = start_with(h100s(1), options);
    job->control->budget.node_share = 0.25; /* as when the ranks show that there are four nodes */
    job->swings = (struct swing_audit){.window_s = 3};
    work_for(job, 10, 1);
    assert_between(job->swings.rise_w, 600, 750);
    assert_near(number_at(finish(job), "window_s"), 3, 0);
}

TEST(a_budget_and_its_changes_lie_beneath_the_ramp)
{
    struct budget_options options = ramp_of(RATE, 1);

    options.terms.budget_w = 3000;
    struct budget_job *job = start_with(h100s(1), options);
    work_for(job, CLIMB_S, 1);
    assert_between(work_for(job, 3, 1), 2800, 3000);
    budget_job_set_budget(job, 5000);
    work_for(job, CLIMB_S, 1);
    budget_job_idle(job, 3);
    work_for(job, CLIMB_S, 1);
    assert_between(work_for(job, 3, 1), 4700, 5000);
    assert_between(job->swings.rise_w, 0, RATE);
    assert_near(job->audit.over, 0, 0);
    finish(job);
    assert_non_null(json_object_get(job->virtual->summary.json, "budget"));
}

TEST(a_grant_that_a_site_restores_is_taken_up_at_the_ramp)
{
    struct budget_job *job = start(RATE, 1);

    job->grant_binds = true;
    budget_job_grant(job, 250);
    work_for(job, CLIMB_S, 1);
    assert_limits(job, 250, 250);
    budget_job_grant(job, TOP_W);
    work_for(job, CLIMB_S, 1);
    assert_limits(job, TOP_W, TOP_W);
    assert_between(job->swings.rise_w, 0, RATE);
    finish(job);
    assert_null(json_object_get(job->virtual->summary.json, "budget"));
}

TEST(a_node_keeps_its_share_of_the_ramp)
{
    struct sim_setup setup = h100s(1);
    struct budget_options options = ramp_of(RATE, 1);

    setup.gpus = GPUS / 2;
    options.node_share = 0.5;
    struct budget_job *job = start_with(setup, options);
    work_for(job, CLIMB_S, 1);
    assert_limits(job, TOP_W, TOP_W);
    assert_between(job->swings.rise_w, 0.4 * RATE, 0.5 * RATE);
    assert_near(number_at(finish(job), "node_share"), 0.5, 0);
}

TEST(the_ramp_holds_while_readings_are_missing_or_the_session_hangs)
{
    static const char *const faults[][2] = {
        {"stuck-sensor,after=10s,gpu=2"},
        {"nvmlDeviceGetFieldValues,after=10s,gpu=5", "nvmlDeviceGetPowerUsage,after=10s,gpu=5"},
        {NULL}};

    for (int i = 0; i < COUNT_OF(faults); i++) {
        struct budget_job *job = start(RATE, 1);
        bool hangs = !faults[i][0];

        set_case("%s", hangs ? "a session that hangs" : faults[i][0]);
        for (int fault = 0; fault < 2 && faults[i][fault]; fault++)
            machine_add_fault(job->world, faults[i][fault]);
        work_for(job, 10, 1);
        job->session_hangs = hangs;
        work_for(job, 2, 1);
        budget_job_idle(job, 3);
        work_for(job, 5, 1);
        assert_limits(job, LEAST_W, 250);
        job->world->fault_count = 0;
        job->session_hangs = false;
        work_for(job, CLIMB_S + 2, 1);
        assert_limits(job, TOP_W, TOP_W);
        assert_between(job->swings.rise_w, 0, RATE);
        assert_int_equal(budget_job_count_warnings(job, "missing or stale"), 1);

        const json_t *ramp = finish(job);
        assert_true(number_at(ramp, "unread_share") > 0.2);
        assert_true(json_is_null(json_object_get(ramp, "rise_held")));
    }
}

TEST(the_ramp_goes_on_under_a_new_daemon)
{
    struct budget_job *job = start(RATE, 1);

    work_for(job, 2, 1);
    lease_group_release(job->control->leases);
    budget_job_idle(job, 3);
    assert_limits(job, TOP_W, TOP_W);
    budget_job_lease(job);
    budget_job_idle(job, 0.5);
    work_for(job, CLIMB_S, 1);
    assert_limits(job, TOP_W, TOP_W);
    assert_between(job->swings.rise_w, 0, RATE);
    finish(job);
}

static const json_t *run_ramped(struct scenario scenario, bool fills, struct job_result *result)
{
    scenario.ramp = (struct ramp_terms){RATE, 1, .fills = fills};
    return json_object_get(job_measure(&scenario, result)->summary.json, "ramp");
}

static double time_of(const struct job_result *result, int first, int end)
{
    return result->truth[end - 1].time_s - result->truth[first - 1].time_s;
}

TEST(eight_h100s_that_checkpoint_and_evaluate_keep_the_ramp)
{
    static struct job_result plain, run;

    for (int seed = 1; seed <= count_draws(2); seed++) {
        struct scenario scenario = scenario_checkpointing((uint64_t)seed, 25, 125);

        job_run_plain(&scenario, &plain);
        assert_true(plain.swings.rise_w > 4 * RATE);
        assert_true(is_true(run_ramped(scenario, false, &run), "rise_held"));
        assert_between(run.swings.rise_w, 0, RATE);
        for (int dip = 0; dip < 125; dip += 25)
            assert_near(time_of(&run, dip + 18, dip + 24), time_of(&plain, dip + 18, dip + 24),
                        0.01);

        const json_t *ramp = run_ramped(scenario, true, &run);
        assert_between(run.swings.rise_w, 0, RATE);
        assert_between(run.swings.fall_w, 0, RATE);
        assert_true(is_true(ramp, "fall_held"));
        assert_near(number_at(ramp, "filler_j"), run.filler_j, 0.1 * run.filler_j);
        for (int dip = 0; dip < 125; dip += 25)
            assert_near(time_of(&run, dip + 18, dip + 24), time_of(&plain, dip + 18, dip + 24),
                        0.01);
    }
}

/* Its GPUs wait for each other, so some work while the filler runs on the others. */
TEST(batches_of_varying_length_keep_the_ramp_and_the_fillers_energy_is_known)
{
    static struct job_result run;

    for (int seed = 1; seed <= count_draws(2); seed++) {
        struct scenario scenario = scenario_checkpointing((uint64_t)seed, 12, 30);

        set_case("seed %d", seed);
        scenario.microbatches = 1;
        scenario.forward_s = 0.15;
        scenario.length_spread = 0.3;

        const json_t *ramp = run_ramped(scenario, true, &run);
        assert_between(run.swings.rise_w, 0, RATE);
        assert_between(run.swings.fall_w, 0, RATE);
        assert_near(number_at(ramp, "filler_j"), run.filler_j, 0.1 * run.filler_j);
    }
}

TEST(a_fall_that_the_counters_could_hide_is_not_called_held)
{
    static const double falls_w[] = {890, 950, 1010};
    static const json_type verdicts[] = {JSON_TRUE, JSON_NULL, JSON_FALSE};

    for (int i = 0; i < COUNT_OF(falls_w); i++) {
        json_t *ramp = json_of_ramp_result(
            (struct ramp_result){{RATE, 1, .fills = true}, .node_share = 1, .fall_w = falls_w[i]});

        assert_int_equal(json_typeof(json_object_get(ramp, "fall_held")), verdicts[i]);
        json_decref(ramp);
    }
}

static void checkpoint_often(int step, struct work *work)
{
    work->idle_s = step % 20 == 0 ? 3 : 0;
}

TEST(the_prediction_without_smoothing_matches_a_run_without_it)
{
    static struct job_result plain, run;
    struct scenario scenario = scenario_checkpointing(1, 20, 320);

    scenario.setup.gpus = 2;
    scenario.shape_work = checkpoint_often;
    struct oscillation free =
        job_measure(&scenario, &plain)->summary.power_stats.spectrum.oscillations[0];
    scenario.ramp = (struct ramp_terms){RATE / 4, 1, .fills = true};
    const json_t *ramp = json_object_get(job_measure(&scenario, &run)->summary.json, "ramp");
    const json_t *predicted = json_object_get(ramp, "unsmoothed");
    const json_t *strongest = json_object_get(predicted, "oscillation");
    double lost_s = run.truth[319].time_s - plain.truth[319].time_s;

    assert_near(number_at(predicted, "rise_w"), plain.swings.rise_w, 0.1 * plain.swings.rise_w);
    assert_near(number_at(predicted, "fall_w"), plain.swings.fall_w, 0.1 * plain.swings.fall_w);
    assert_near(number_at(strongest, "frequency_hz"), free.frequency_hz, 0.05 * free.frequency_hz);
    assert_near(number_at(strongest, "amplitude_w"), free.amplitude_w, 0.1 * free.amplitude_w);
    assert_near(number_at(predicted, "lost_s"), lost_s, 0.3 * lost_s + 0.5);
    assert_true(number_at(json_object_get(ramp, "oscillation"), "amplitude_w") < free.amplitude_w);
}

/* The limits that move must neither stop the tuner from learning, nor become its baseline. */
TEST(energy_is_saved_between_ramps_against_the_true_baseline)
{
    static struct comparison runs;
    struct scenario scenario = scenario_checkpointing(1, 70, 280);

    scenario.setup.gpus = 2;
    scenario.slowdown = 0.05;
    scenario.ramp = (struct ramp_terms){RATE / 4, 1, .fills = false};
    job_run_plain(&scenario, &runs.plain);

    const json_t *summary = job_run(&scenario, &runs.tuned)->summary.json;
    double step_s = time_of(&runs.plain, 230, 275) / 45;

    assert_near(number_at(json_object_get(json_object_get(summary, "baseline"), "time_s"), "value"),
                step_s, 0.003 * step_s);
    assert_near(number_at(json_object_get(summary, "saving"), "value"),
                true_saving(&runs, 230, 275), 0.02);
    assert_between(runs.tuned.swings.rise_w, 0, RATE / 4);
    assert_between(true_slowdown(&runs, 230, 275), 0, 0.05);
    assert_true(true_saving(&runs, 230, 275) > 0.03);
}

static struct power_cap pause_for_a_while(long step, double now_s)
{
    (void)step;
    return (struct power_cap){TOP_W, TOP_W, now_s > 8 && now_s < 14};
}

/* The power of the first GPU's filler, at any time in the pause. */
static double paused_filler_w;

static bool watch_filler(double now_s)
{
    if (now_s > 8 && now_s < 14)
        paused_filler_w = greater(paused_filler_w, sim_attach()->gpus[0].side.power_w);
    return false;
}

TEST(no_filler_runs_while_a_site_has_paused_the_job)
{
    static struct job_result run;
    struct scenario scenario = scenario_checkpointing(1, 1000, 30);

    scenario.setup.gpus = 2;
    scenario.ramp = (struct ramp_terms){RATE / 4, 1, .fills = true};
    scenario.power_cap = pause_for_a_while;
    scenario.pausable = true;
    scenario.is_suspended = watch_filler;
    job_run(&scenario, &run);
    assert_true(run.paused_s > 3 && run.filler_j > 0);
    assert_near(paused_filler_w, 0, 0);
}

/* One rank's filler, for which the test stands in for the session. */
struct lone_filler {
    struct sim_world *world;
    struct filler_table table;
    struct filler filler;
    struct error trouble;
    double worked_s;
    bool is_silent;
};

static struct lone_filler *open_filler(const char *fault)
{
    static struct lone_filler lone;
    CUstreamCaptureMode relaxed = CU_STREAM_CAPTURE_MODE_RELAXED;

    memset(&lone, 0, sizeof lone);
    lone.world = machine_start(h100s(1));
    lone.worked_s = -INFINITY;
    if (fault)
        machine_add_fault(lone.world, fault);
    assert_int_equal(cuInit(0), CUDA_SUCCESS);
    machine_use_gpu(0);
    cuThreadExchangeStreamCaptureMode(&relaxed);
    lone.table.rows[1].gpu = pause_table_key(lone.world->gpus[0].uuid);
    lone.table.rows[1].share = 0.5;
    filler_open(&lone.filler, &lone.table);
    filler_mark(&lone.filler, true);
    return &lone;
}

/* Returns the mean power that the filler adds, after 5 ms. */
static double fill_for(struct lone_filler *lone, double seconds)
{
    const struct sim_gpu *gpu = &lone->world->gpus[0];
    double from_s = lone->world->now_s + 0.005, from_j = 0;

    while (lone->world->now_s < from_s + seconds) {
        from_j = lone->world->now_s <= from_s ? gpu->side.energy_j : from_j;
        if (!lone->is_silent)
            lone->table.posted_s = lone->world->now_s;
        filler_poll(&lone->filler, gpu->uuid, lone->worked_s, lone->world->now_s, &lone->trouble);
        machine_run_until(lone->world, lone->world->now_s + 0.0005);
    }
    return (gpu->side.energy_j - from_j) / seconds;
}

TEST(the_filler_stops_for_marks_for_captures_and_for_a_silent_session)
{
    struct lone_filler *lone = open_filler(NULL);
    CUgraph graph;

    assert_between(fill_for(lone, 0.2), 330, 400);
    assert_between(lone->filler.load->kernels[LOAD_ARITHMETIC].seconds, 0.0008, 0.0012);
    lone->worked_s = lone->world->now_s;
    assert_near(fill_for(lone, 0.03), 0, 0);
    assert_true(fill_for(lone, 0.1) > 0);

    assert_int_equal(cuStreamBeginCapture_v2(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    fill_for(lone, 0.01); /* which does no harm until a mark shows the capture */
    filler_mark(&lone->filler, false);
    assert_near(fill_for(lone, 0.1), 0, 0);
    assert_int_equal(cuStreamEndCapture(NULL, &graph), CUDA_SUCCESS);
    filler_mark(&lone->filler, true);
    assert_true(fill_for(lone, 0.1) > 0);

    lone->is_silent = true;
    fill_for(lone, FILLER_LIFE_S);
    assert_near(fill_for(lone, 1), 0, 0);
    assert_false(filler_is_needed(&lone->filler, 0, lone->world->now_s));
    assert_string_equal(lone->trouble.text, "");
    assert_int_equal(lone->world->gpus[0].synchronisations, 0);
    filler_close(&lone->filler);
}

TEST(the_filler_stops_for_good_on_any_trouble)
{
    static const char *const faults[] = {"cuModuleLoadData", "cuStreamCreateWithPriority",
                                         "cuMemAlloc_v2,code=2", "cuLaunchKernel,after=50ms",
                                         "cuEventQuery,after=50ms"};

    for (int i = 0; i < COUNT_OF(faults); i++) {
        struct lone_filler *lone = open_filler(faults[i]);

        set_case("%s", faults[i]);
        fill_for(lone, 0.1);
        assert_contains(lone->trouble.text, "CUDA error");
        lone->world->fault_count = 0;
        assert_near(fill_for(lone, 0.1), 0, 0);
        assert_false(filler_is_needed(&lone->filler, lone->world->now_s, lone->world->now_s));
        filler_close(&lone->filler);
    }
}

TEST(a_job_that_ends_waits_for_as_long_as_its_ramp_can_need)
{
    struct lone_filler *lone = open_filler(NULL);
    struct filler_control control = {.table = &lone->table};

    filler_control_decide(&control, &(struct swing_meter){.window_s = 15, .power_w = NAN},
                          &(struct gpu_readings){.count = GPUS}, TOP_W, 750); /* 3 kW/min */
    lone->filler.wanted_s = INFINITY;
    assert_true(filler_is_falling(&lone->filler, 0, 150));
    assert_false(filler_is_falling(&lone->filler, 0, 200));
    filler_close(&lone->filler);
}

/* Two streams of one priority take turns on the multiprocessors that both want. */
TEST(the_simulated_filler_slows_work_that_it_overlaps)
{
    struct lone_filler *lone = open_filler(NULL);
    const struct sim_gpu *gpu = &lone->world->gpus[0];
    static const double loads[] = {0.3, 1}, least_s[] = {0.099, 0.133}, most_s[] = {0.102, 0.15};

    for (int i = 0; i < COUNT_OF(loads); i++) {
        fill_for(lone, 0.02);
        assert_int_equal(ws_sim_launch_light(NULL, WS_SIM_FORWARD, 0.1, loads[i]), 0);
        fill_for(lone, 0.2);
        assert_between(gpu->queue[i].ended_s - gpu->queue[i].began_s, least_s[i], most_s[i]);
    }
    filler_close(&lone->filler);
}

RUN_TESTS(T(no_pattern_of_dips_breaks_the_ramp),
          T(a_steady_job_climbs_evenly_and_then_runs_without_limits),
          T(short_waits_within_steps_cost_nothing),
          T(idle_gpus_leave_their_part_to_those_that_work_until_they_join),
          T(a_ramp_below_the_lowest_limit_names_the_one_that_can_be_held),
          T(a_window_that_was_not_given_is_the_shortest_that_holds_the_ramp),
          T(a_budget_and_its_changes_lie_beneath_the_ramp),
          T(a_grant_that_a_site_restores_is_taken_up_at_the_ramp),
          T(a_node_keeps_its_share_of_the_ramp),
          T(the_ramp_holds_while_readings_are_missing_or_the_session_hangs),
          T(the_ramp_goes_on_under_a_new_daemon),
          T(eight_h100s_that_checkpoint_and_evaluate_keep_the_ramp),
          T(batches_of_varying_length_keep_the_ramp_and_the_fillers_energy_is_known),
          T(a_fall_that_the_counters_could_hide_is_not_called_held),
          T(the_prediction_without_smoothing_matches_a_run_without_it),
          T(energy_is_saved_between_ramps_against_the_true_baseline),
          T(no_filler_runs_while_a_site_has_paused_the_job),
          T(the_filler_stops_for_marks_for_captures_and_for_a_silent_session),
          T(the_filler_stops_for_good_on_any_trouble),
          T(a_job_that_ends_waits_for_as_long_as_its_ramp_can_need),
          T(the_simulated_filler_slows_work_that_it_overlaps))
