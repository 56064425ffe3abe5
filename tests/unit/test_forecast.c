/* What `measure` predicts that `run` would save, and how long it finds that ranks wait. */
#include <math.h>
#include <unistd.h>

#include "analysis/runs/run_files.h"
#include "plan/files/pipeline_files.h"
#include "report/result_fields.h"
#include "support/forecast_trial.h"
#include "support/varying_job.h"
#include "support/virtual_host.h"

enum { FIRST_SEED = 501, STEPS = 40 };

#define WAIT_TOLERANCE 0.03

static void check_range(struct scenario scenario, struct saving_range range, double tolerance)
{
    double saved = run_saving(scenario, range.allowed);

    assert_between(fmax(saved, 0), range.low, range.high);
    assert_near(range.likely, saved, tolerance);
    assert_between(range.high - range.low, 0.005, 0.09 + range.likely / 3);
}

static void check_waits(struct measurement measured)
{
    assert_near(measured.for_ranks + measured.in_bubbles, measured.idle, WAIT_TOLERANCE);
}

static void check_finding(const struct measurement *measured, const char *kind)
{
    if (measured->idle < 0.1 + WAIT_TOLERANCE)
        return;
    assert_int_equal(measured->findings.count, 1);
    assert_string_equal(measured->findings.items->kind, kind);
    assert_near(measured->findings.items->share, measured->idle_share, WAIT_TOLERANCE);
}

/* Successive seeds go through both GPUs, with quick and slow changes. */
TEST(each_kind_of_job_saves_within_its_range_and_waits_as_measured)
{
    for (enum job_kind kind = 0; kind < JOB_KINDS; kind++) {
        struct scenario scenario = draw_job(kind, FIRST_SEED + kind);
        struct measurement measured = measure_job(scenario, STEPS, false);

        scenario.steps = scenario.steps * 2 / 3;
        check_range(scenario, measured.forecast.by_default, 0.06);
        assert_int_equal(measured.forecast.offer.allowed > 0,
                         measured.forecast.by_default.likely < 0.04);
        if (measured.forecast.offer.allowed > 0)
            check_range(scenario, measured.forecast.offer, 0.03);
        if (kind != HIDDEN_PASSES) {
            check_waits(measured);
            check_finding(&measured, kind <= LIGHTER_PIPELINE ? "bubbles" : "imbalance");
        }
        assert_int_equal(measured.in_bubbles > 0, kind <= LIGHTER_PIPELINE);
    }
}

static void check_pipeline(struct scenario scenario)
{
    scenario.steps = 70;
    struct saving_range range = measure_job(scenario, 16, false).forecast.by_default;
    check_range(scenario, range, 0.01);
}

TEST(a_pipelines_likely_saving_is_within_a_point)
{
    struct scenario scenario = scenario_default(1);

    check_pipeline(scenario);
    scenario.setup.model = "h100";
    check_pipeline(scenario);
    scenario = scenario_default(1);
    scenario.microbatches = 24;
    scenario.forward_s = 0.024;
    check_pipeline(scenario);
}

TEST(so_it_is_on_gpus_that_are_measured_to_behave_otherwise)
{
    SCRATCH(arena);
    struct profile profile;
    struct error error;

    assert_ok(
        profile_read(shared_data("pipeline/gpt3-175b-a40.csv").text, &arena, &profile, &error),
        &error);
    profile.idle_w = 70.38;
    check_pipeline(scenario_gpt3(&profile, 1));
}

static struct scenario four_varying(uint64_t seed)
{
    struct scenario scenario = scenario_varying(seed);

    scenario.setup.gpus = 4;
    scenario.forward_s = 0.1;
    return scenario;
}

static const json_t *predicted_by(const struct virtual_session *run)
{
    return json_object_get(json_object_get(run->summary.json, "job"), "predicted");
}

TEST(measuring_changes_no_gpu_and_names_the_assumption_and_the_request)
{
    static struct job_result result;
    struct scenario scenario = four_varying(1);

    scenario.steps = 16;
    const struct virtual_session *run = job_measure(&scenario, &result);
    const json_t *predicted = predicted_by(run);
    assert_int_equal(result.setter_calls + run->session.recorder.warnings.count, 0);
    assert_between(number_at(predicted, "saving"), number_at(predicted, "low"),
                   number_at(predicted, "high"));
    assert_contains(text_at(predicted, "assumption"), "likely 70 ms");
    assert_contains(text_at(predicted, "request"), "wattshedd --allow-user");
    assert_near(number_at(predicted, "user"), getuid(), 0);

    double step_j = (result.truth[15].energy_j - result.truth[0].energy_j) / 15;
    assert_in_range(run->summary.job.steps.count, 14, 16);
    assert_near(run->summary.job.steps.energy_j / run->summary.job.steps.count / step_j, 1, 0.03);
}

TEST(run_forecasts_only_if_it_lacks_privilege)
{
    struct scenario scenario = four_varying(2);
    double likely = measure_job(scenario, 60, false).forecast.by_default.likely;

    assert_near(measure_job(scenario, 30, true).forecast.by_default.allowed, 0, 0);
    scenario.faults[0] = "nvmlDevice*etGpuLockedClocks,code=4";
    assert_near(measure_job(scenario, 60, true).forecast.by_default.likely, likely, 0.02);
}

TEST(an_event_with_only_a_saving_or_with_an_impossible_range_gives_no_range)
{
    static const char *const events[] = {
        "{\"timestamp\":1,\"type\":\"forecast\",\"saving\":0.12}\n",
        "{\"timestamp\":1,\"type\":\"forecast\",\"saving\":0.12,\"low\":0.2,\"high\":\"x\","
        "\"offers\":[{\"allowed_slowdown\":7}],\"user\":-1}\n"};

    for (int i = 0; i < COUNT_OF(events); i++) {
        struct virtual_session *run = virtual_measure(machine_start(machine_setup(1, 1)), 0.1);

        virtual_run_until(run, 1, true);
        virtual_end(run);
        scratch_text("session/" EVENTS_FILE, events[i]);
        assert_true(virtual_summarise(run));

        const json_t *predicted = predicted_by(run);
        assert_near(number_at(predicted, "saving"), 0.12, 0);
        assert_near(number_at(predicted, "allowed_slowdown"), 0.005, 0);
        assert_true(json_is_null(json_object_get(predicted, "low")));
        assert_int_equal(json_array_size(json_object_get(predicted, "offers")), 0);
        assert_contains(text_at(predicted, "request"), "--allow-user USER");
    }
}

TEST(a_balanced_noisy_loop_hardly_waits)
{
    struct scenario scenario = scenario_loop(3);

    scenario.pass_noise = 0.01;
    scenario.exposed_s = 0.05;
    assert_between(measure_job(scenario, STEPS, false).for_ranks, 0, 0.012);
    scenario.layers = 4;
    assert_between(measure_job(scenario, STEPS, false).for_ranks, 0, 0.012);
}

TEST(waits_are_measured_under_run_too)
{
    struct scenario scenario = four_varying(4);

    check_waits(measure_job(scenario, 80, true));
    scenario.layers = 4;
    check_waits(measure_job(scenario, 80, true));
    check_waits(measure_job(scenario_default(4), STEPS, true));
}

static void lighten_late(int step, struct work *work)
{
    work->load[1] = work->load[2] = step < 100 ? 1 : 0.6;
}

static void vary_microbatches(int step, struct work *work)
{
    work->microbatches = step % 3 ? 4 : 5;
}

TEST(waits_are_measured_throughout_even_if_the_passes_keep_changing)
{
    struct scenario scenario = scenario_loop(5);

    scenario.shape_work = lighten_late;
    struct measurement measured = measure_job(scenario, 200, false);
    check_waits(measured);
    assert_between(measured.for_ranks, 0.08, 0.11);

    scenario = four_varying(5);
    scenario.forward_s /= 4;
    scenario.shape_work = vary_microbatches;
    check_waits(measure_job(scenario, 150, false));
}

/* What the first pass holds besides its work. To the simulator, a GPU works meanwhile. */
static struct scenario held_up;
static double (*hold_up_s)(int step, int gpu);

static void launch_held_up(int step, struct op op)
{
    CUdevice gpu;

    if (op.pass == OPTIMIZER)
        return;
    assert_int_equal(cuCtxGetDevice(&gpu), CUDA_SUCCESS);
    if (op.pass == FORWARD && hold_up_s(step, gpu) > 0)
        ws_sim_launch(NULL, WS_SIM_FORWARD, hold_up_s(step, gpu));
    ws_sim_launch(NULL, op.pass == FORWARD ? WS_SIM_FORWARD : WS_SIM_BACKWARD,
                  (op.pass == FORWARD ? 1 : 2) * held_up.forward_s *
                      work_of_length(scenario_length(&held_up, gpu, step, 0)));
}

static double fetch_slowly(int step, int gpu)
{
    (void)gpu;
    return step % 4 ? 0.2 : 0.28;
}

static double save_on_rank_0(int step, int gpu)
{
    return gpu == 0 && step % 8 == 7 ? 0.5 : 0;
}

static double fetch_slowly_on_rank_0(int step, int gpu)
{
    (void)step;
    return gpu == 0 ? 0.2 : 0;
}

TEST(a_ranks_own_input_is_not_waiting_for_others)
{
    held_up = four_varying(6);
    held_up.launch_kernels = launch_held_up;
    hold_up_s = fetch_slowly;
    check_waits(measure_job(held_up, STEPS, false));
    held_up.waits_in_forward = true;
    check_waits(measure_job(held_up, STEPS, false));

    held_up.waits_in_forward = false;
    held_up.length_spread = 0;
    hold_up_s = fetch_slowly_on_rank_0; /* for which the others do wait */
    check_waits(measure_job(held_up, STEPS, false));
}

TEST(a_checkpoint_on_rank_0_is_left_out)
{
    held_up = four_varying(7);
    held_up.launch_kernels = launch_held_up;
    held_up.length_spread = 0;
    hold_up_s = save_on_rank_0;

    struct measurement measured = measure_job(held_up, STEPS, false);
    assert_between(measured.idle, 0.1, 0.15);
    assert_between(measured.for_ranks, 0, 0.01);
    assert_between(measured.forecast.by_default.likely, 0, 0.01);
}

TEST(a_node_sees_its_waits_for_other_nodes_before_the_optimizer)
{
    for (int unseen = 2; unseen <= 3; unseen++) {
        struct scenario scenario = four_varying(8);

        scenario.steps = 120;
        double saved = run_saving(scenario, FORECAST_SLOWDOWN);
        scenario.unseen_ranks = unseen;

        struct measurement measured = measure_job(scenario, 100, false);
        check_waits(measured);
        assert_true(measured.forecast.partial);
        assert_between(saved, measured.forecast.by_default.low, measured.forecast.by_default.high);
    }
}

static void check_unforecast(struct measurement measured)
{
    assert_near(measured.forecast.by_default.allowed, 0, 0);
    assert_int_equal(count_warnings(&measured.warnings, "ranks on other nodes"), 1);
}

TEST(a_node_gives_no_forecast_where_other_nodes_hide_its_waits)
{
    struct scenario scenario = four_varying(9);

    scenario.layers = 4;
    scenario.unseen_ranks = 2;
    struct measurement measured = measure_job(scenario, STEPS, false);
    check_unforecast(measured);
    assert_between(measured.for_ranks, 0.03, measured.idle);

    scenario = scenario_default(9);
    for (scenario.unseen_ranks = 2; scenario.unseen_ranks <= 3; scenario.unseen_ranks++) {
        measured = measure_job(scenario, STEPS, false);
        check_unforecast(measured);
        check_waits(measured);
    }
}

RUN_TESTS(T(each_kind_of_job_saves_within_its_range_and_waits_as_measured),
          T(a_pipelines_likely_saving_is_within_a_point),
          T(so_it_is_on_gpus_that_are_measured_to_behave_otherwise),
          T(measuring_changes_no_gpu_and_names_the_assumption_and_the_request),
          T(run_forecasts_only_if_it_lacks_privilege),
          T(an_event_with_only_a_saving_or_with_an_impossible_range_gives_no_range),
          T(a_balanced_noisy_loop_hardly_waits), T(waits_are_measured_under_run_too),
          T(waits_are_measured_throughout_even_if_the_passes_keep_changing),
          T(a_ranks_own_input_is_not_waiting_for_others), T(a_checkpoint_on_rank_0_is_left_out),
          T(a_node_sees_its_waits_for_other_nodes_before_the_optimizer),
          T(a_node_gives_no_forecast_where_other_nodes_hide_its_waits))
