/* Whole jobs in virtual time, on GPUs and drivers that misbehave. */
#include "support/virtual_job.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

static struct comparison runs;
static const struct job_result *const result = &runs.tuned;

static struct scenario with_fault(const char *fault)
{
    struct scenario scenario = scenario_default(1);

    set_case("%s", fault);
    scenario.faults[0] = fault;
    scenario.steps = 60;
    return scenario;
}

static void assert_saves_and_reports_truly(const struct scenario *scenario, double tolerance)
{
    job_compare(scenario, &runs);
    struct account account = ledger_headline(&result->history.ledger);
    double saving = true_saving(&runs, result->history.first_planned_step, scenario->steps);

    assert_int_equal(result->obstacles, 0);
    assert_between(saving, 0.08, 1);
    assert_near(account_saving(&account).value, saving, tolerance);
}

/* The job finishes on unlocked GPUs, and either saves energy or says once why it does not. */
TEST(any_driver_call_may_fail_with_any_code_at_any_time)
{
#define X(name, ...) #name,
    static const char *const functions[] = {NVML_FUNCTIONS(X) CUDA_FUNCTIONS(X)};
#undef X
    static const char *const ways[] = {"code=999", "code=3", "code=4", "code=15,after=7s"};
    int stood_aside = 0;

    for (int i = 0; i < COUNT_OF(functions) * COUNT_OF(ways); i++) {
        const char *function = functions[i / COUNT_OF(ways)];
        char fault[128];

        /* The test's own hosts cannot do without their context. */
        if (strcmp(function, "cuCtxSetCurrent") == 0)
            continue;
        text_format(fault, sizeof fault, "%s,%s", function, ways[i % COUNT_OF(ways)]);
        struct scenario scenario = with_fault(fault);
        scenario.setup.gpus = 2;
        scenario.microbatches = 4;
        scenario.steps = 36;
        job_run(&scenario, &runs.tuned);

        assert_in_range(result->obstacles, !result->history.first_planned_step, 1);
        if (strcmp(function, "nvmlDeviceResetGpuLockedClocks") != 0)
            assert_int_equal(result->locked_gpus, 0);
        stood_aside += result->obstacles;
    }
    assert_in_range(stood_aside, 50, 100);
}

TEST(when_one_gpu_is_lost_the_others_are_restored_at_once)
{
    struct scenario scenario = with_fault("nvmlDevice*,code=15,after=70s,gpu=2");

    job_run(&scenario, &runs.tuned);
    assert_int_equal(result->obstacles, 1);
    assert_contains(result->said, "stopped saving energy");
    assert_contains(result->said, "GPU is lost");
    assert_in_range(result->locked_gpus, 0, 1);
}

TEST(without_a_counter_power_is_integrated_and_labelled_so)
{
    struct scenario scenario = with_fault("nvmlDeviceGetTotalEnergyConsumption,code=3");

    scenario.steps = 120;
    assert_saves_and_reports_truly(&scenario, 0.03);
    assert_true(result->integrated);
}

TEST(a_counter_reset_leaves_a_gap_and_no_spike)
{
    struct scenario scenario = with_fault("counter-reset,after=70s");

    assert_saves_and_reports_truly(&scenario, 0.01);
    struct step_tally tuned = ledger_headline(&result->history.ledger).tuned;
    assert_in_range(tuned.time_s.count - tuned.energy_j.count, 1, 2);
}

TEST(a_stuck_sensor_is_not_taken_for_zero_energy)
{
    struct scenario scenario = with_fault("stuck-sensor,after=70s,gpu=1");

    job_run(&scenario, &runs.tuned);
    struct account account = ledger_headline(&result->history.ledger);
    assert_int_equal(result->obstacles, 1);
    assert_contains(result->said, "stuck");
    assert_between(account_saving(&account).value, 0.09, 0.13);
    assert_int_equal(result->locked_gpus, 0);
}

TEST(a_lock_that_runs_slower_is_reported_with_both_clocks_and_guarded)
{
    struct scenario scenario = with_fault("slow-lock");

    scenario.steps = 500;
    job_compare(&scenario, &runs);
    assert_contains(result->said, "rank 0 was locked at 870 MHz but ran at 78");
    assert_between(true_slowdown(&runs, 300, scenario.steps), -0.001, scenario.slowdown);
}

TEST(a_mig_slice_is_measured_and_never_changed)
{
    struct scenario scenario = with_fault("mig");

    job_run(&scenario, &runs.tuned);
    assert_int_equal(result->obstacles, 1);
    assert_contains(result->said, "saving nothing: the GPU is split with MIG");
    assert_int_equal(result->setter_calls, 0);
    assert_near(ledger_headline(&result->history.ledger).baseline.energy_j.mean,
                (result->truth[59].energy_j - result->truth[9].energy_j) / 50, 10);
}

RUN_TESTS(T(any_driver_call_may_fail_with_any_code_at_any_time),
          T(when_one_gpu_is_lost_the_others_are_restored_at_once),
          T(without_a_counter_power_is_integrated_and_labelled_so),
          T(a_counter_reset_leaves_a_gap_and_no_spike),
          T(a_stuck_sensor_is_not_taken_for_zero_energy),
          T(a_lock_that_runs_slower_is_reported_with_both_clocks_and_guarded),
          T(a_mig_slice_is_measured_and_never_changed))
