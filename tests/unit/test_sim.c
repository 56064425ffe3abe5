#include "support/machine.h"

#include <math.h>

#include "base/stats.h"
#include "base/text.h"
#include "sim/world.h"

static nvmlDevice_t handle_of(unsigned index)
{
    nvmlDevice_t device = NULL;

    assert_int_equal(nvmlDeviceGetHandleByIndex_v2(index, &device), NVML_SUCCESS);
    return device;
}

static unsigned clock_of(unsigned index)
{
    unsigned mhz = 0;

    assert_int_equal(nvmlDeviceGetClockInfo(handle_of(index), NVML_CLOCK_SM, &mhz), NVML_SUCCESS);
    return mhz;
}

static CUevent record(void)
{
    CUevent event = NULL;

    assert_int_equal(cuEventCreate(&event, CU_EVENT_DEFAULT), CUDA_SUCCESS);
    assert_int_equal(cuEventRecord(event, NULL), CUDA_SUCCESS);
    return event;
}

/* Runs a pass on GPU 0 and times it by events. */
static double time_pass(struct sim_world *world, double seconds)
{
    float elapsed_ms = 0;

    machine_use_gpu(0);
    CUevent start = record();
    ws_sim_launch(NULL, WS_SIM_FORWARD, seconds);
    CUevent end = record();
    assert_int_equal(cuEventQuery(end), CUDA_ERROR_NOT_READY);
    machine_run_until(world, world->now_s + 3 * seconds);
    assert_int_equal(cuEventElapsedTime(&elapsed_ms, start, end), CUDA_SUCCESS);
    cuEventDestroy_v2(start);
    cuEventDestroy_v2(end);
    return elapsed_ms / 1e3;
}

TEST(passes_vary_by_half_a_percent)
{
    struct sim_world *world = machine_start(machine_setup(1, 1));
    struct tally pace = {0};

    for (int i = 0; i < 1000; i++)
        tally_add(&pace, time_pass(world, 0.001) / 0.001);
    assert_near(pace.mean, 1, 0.006);
    assert_near(tally_deviation(&pace), 0.005, 0.0005);
}

TEST(a_clock_acts_late_and_slows_only_its_own_gpu)
{
    struct sim_world *world = machine_start(machine_setup(2, 1));

    assert_int_equal(nvmlDeviceSetGpuLockedClocks(handle_of(0), 705, 705), NVML_SUCCESS);
    machine_run_until(world, 0.001);
    assert_int_equal(clock_of(0), 1410);
    machine_run_until(world, 0.05);
    assert_int_equal(clock_of(0), 705);
    assert_int_equal(clock_of(1), 1410);
    assert_near(time_pass(world, 1), 1.82, 0.04);
}

TEST(the_counter_steps_and_the_power_reading_lags)
{
    struct sim_setup setup = machine_setup(1, 1);
    unsigned long long last_mj, energy_mj;
    unsigned power_mw;
    int steps = 0;

    setup.model = "h100";
    struct sim_world *world = machine_start(setup);
    machine_use_gpu(0);
    ws_sim_launch(NULL, WS_SIM_BACKWARD, 10);
    nvmlDeviceGetTotalEnergyConsumption(handle_of(0), &last_mj);
    for (int ms = 1; ms <= 500; ms++, last_mj = energy_mj) {
        machine_run_until(world, ms / 1e3);
        nvmlDeviceGetTotalEnergyConsumption(handle_of(0), &energy_mj);
        steps += energy_mj != last_mj;
    }
    assert_int_equal(steps, 5);
    nvmlDeviceGetPowerUsage(handle_of(0), &power_mw);
    assert_between(power_mw / 1e3, 330, 410);
    assert_near(world->gpus[0].energy_j, 0.5 * 695, 4);
}

TEST(the_power_limit_throttles_the_clock)
{
    struct sim_world *world = machine_start(machine_setup(1, 1));
    unsigned long long reasons;

    assert_int_equal(nvmlDeviceSetPowerManagementLimit(handle_of(0), 250000), NVML_SUCCESS);
    machine_use_gpu(0);
    ws_sim_launch(NULL, WS_SIM_BACKWARD, 10);
    machine_run_until(world, 1);
    nvmlDeviceGetCurrentClocksEventReasons(handle_of(0), &reasons);
    assert_int_equal(reasons, nvmlClocksEventReasonSwPowerCap);
    assert_in_range(clock_of(0), 1050, 1150);
    assert_between(world->gpus[0].energy_j, 240, 250);
}

TEST(a_profile_gives_each_gpu_its_stage)
{
    struct point fast[] = {{0.1, 40, 1500}, {0.3, 45, 600}},
                 slow[] = {{0.2, 90, 1500}, {0.25, 50, 600}};
    struct curve curves[2][PASS_COUNT] = {{{fast, 2}, {fast, 2}}, {{slow, 2}, {slow, 2}}};
    struct sim_setup setup = machine_setup(3, 1);

    setup.profile = &(struct profile){.stages = 2, .curves = curves, .idle_w = 50};
    struct sim_world *world = machine_start(setup);
    assert_near(ws_sim_profiled_s(machine_use_gpu(1), WS_SIM_FORWARD), 0.2, 0);
    assert_near(ws_sim_profiled_s(machine_use_gpu(2), WS_SIM_FORWARD), 0.1, 0);

    nvmlDeviceSetGpuLockedClocks(handle_of(0), 600, 600);
    machine_run_until(world, 1);
    ws_sim_launch(machine_use_gpu(0), WS_SIM_FORWARD, 0.1);
    machine_run_until(world, 2);
    assert_near(world->gpus[0].busy_s, 0.3, 0.006);
    assert_near(world->gpus[0].energy_j, 45 + 1.7 * 50, 1.5);
}

TEST(cuda_numbers_gpus_by_cuda_visible_devices)
{
    struct sim_world *world = machine_start(machine_setup(4, 1));
    char by_uuid[200];
    int indices[SIM_GPUS_MAX];

    text_format(by_uuid, sizeof by_uuid, "%s,%.12s", world->gpus[3].uuid, world->gpus[1].uuid);
    const struct {
        const char *list;
        int count, first;
    } cases[] = {{NULL, 4, 0}, {"2,0", 2, 2},   {by_uuid, 2, 3}, {"", 0, 0},
                 {"-1", 0, 0}, {"1,9,2", 1, 1}, {"1,1", 0, 0}};

    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(sim_visible_gpus(world, cases[i].list, indices), cases[i].count);
        assert_true(cases[i].count == 0 || indices[0] == cases[i].first);
    }
}

TEST(faults_begin_when_and_where_they_are_asked_to)
{
    struct sim_world *world = machine_start(machine_setup(2, 1));
    struct error error;
    unsigned mw;

    machine_add_fault(world, "nvmlDeviceGetPower*,code=15,after=2s,gpu=1");
    assert_int_equal(nvmlDeviceGetPowerUsage(handle_of(1), &mw), NVML_SUCCESS);
    machine_run_until(world, 2);
    assert_int_equal(nvmlDeviceGetPowerUsage(handle_of(1), &mw), NVML_ERROR_GPU_IS_LOST);
    assert_int_equal(nvmlDeviceGetPowerUsage(handle_of(0), &mw), NVML_SUCCESS);

    assert_false(sim_add_fault(world, "nvmlNothing", &error));
    assert_contains(error.text, "no such fault");
    assert_false(sim_add_fault(world, "mig,gpu=2", &error));
    assert_contains(error.text, "there is no GPU 2");
}

RUN_TESTS(T(passes_vary_by_half_a_percent), T(a_clock_acts_late_and_slows_only_its_own_gpu),
          T(the_counter_steps_and_the_power_reading_lags), T(the_power_limit_throttles_the_clock),
          T(a_profile_gives_each_gpu_its_stage), T(cuda_numbers_gpus_by_cuda_visible_devices),
          T(faults_begin_when_and_where_they_are_asked_to))
