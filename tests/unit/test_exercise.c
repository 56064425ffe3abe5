/* The built-in load on simulated GPUs in virtual time, and the figures read off its log. */
#include "gpu/sensors.h"
#include "support/machine.h"

#include <math.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"
#include "doctor/load_log.h"
#include "gpu/device.h"

#define TURN_S 0.0021

static struct sim_world *world;
static struct driver driver;
static struct device device;
static struct load load;
static struct load_log load_log;
static struct error error;

/* What a load runner does, for so long. */
static void run(enum load_kind kind, double seconds)
{
    for (double until_s = world->now_s + seconds; world->now_s < until_s;) {
        struct gpu_sample *sample = &load_log.samples[load_log.sample_count++];

        assert_ok(load_feed(&load, kind, &error), &error);
        machine_run_until(world, world->now_s + TURN_S);
        while (load_take(&load, &load_log.kernels[load_log.kernel_count], &error) == TIMER_PASSED)
            load_log.kernels[load_log.kernel_count++].seen_s = world->now_s;
        assert_ok(
            device_sample(&device, SAMPLE_ENERGY | SAMPLE_POWER, world->now_s, sample, &error),
            &error);
    }
}

static void start(struct sim_setup setup, const char *fault)
{
    world = machine_start(setup);
    if (fault)
        machine_add_fault(world, fault);
    event_timer_close(&load.timer);
    load = (struct load){0};
    load_log.kernel_count = load_log.sample_count = 0;
    assert_ok(driver_start(&driver, &error) && device_open_index(&driver, 0, &device, &error) &&
                  load_open(&load, &error),
              &error);
    run(LOAD_NONE, 0.3);
    assert_true(load_is_sized(&load));
}

/* Returns by how much the log is wrong about when the change acted. */
static double miss_s(enum clock_kind clock, int mhz, enum load_kind kind)
{
    double before_s = load_log_kernel_s(&load_log, kind);
    int first = load_log.kernel_count;

    assert_int_equal(device_lock(&device, clock, (struct clock_lock){mhz, mhz}, &error),
                     CHANGE_MADE);
    double acts_s = world->gpus->changes[0].acts_s;
    run(kind, acts_s - world->now_s + 0.08);

    struct speed_change speed = load_log_find_change(&load_log, first, kind, before_s);
    assert_near(speed.held_s, 0.08, 0.005);
    return speed.at_s - acts_s;
}

TEST(a_change_of_either_clock_is_placed_within_a_part_of_a_kernel)
{
    static const double switches_s[] = {0, 0.005, 0.2};

    for (int i = 0; i < COUNT_OF(switches_s); i++) {
        struct sim_setup setup = machine_setup(1, (uint64_t)i);

        set_case("switch time %g s", switches_s[i]);
        setup.model = "gddr";
        setup.switch_s = switches_s[i];
        start(setup, NULL);
        for (enum clock_kind clock = CORE_CLOCK; clock < CLOCK_KINDS; clock++) {
            static const int mhz[CLOCK_KINDS][2] = {{1200, 1905}, {7001, 9501}};
            enum load_kind kind = clock == CORE_CLOCK ? LOAD_ARITHMETIC : LOAD_TRAFFIC;

            run(kind, 0.2);
            assert_near(load_log_kernel_s(&load_log, kind), LOAD_KERNEL_S, 0.1 * LOAD_KERNEL_S);
            for (int change = 0; change < 6; change++)
                assert_near(miss_s(clock, mhz[clock][change % 2], kind), 0, 0.0004);
        }
    }
}

TEST(an_ignored_lock_is_no_change)
{
    start(machine_setup(1, 1), "ignored-lock");
    run(LOAD_ARITHMETIC, 0.1);
    double before_s = load_log_kernel_s(&load_log, LOAD_ARITHMETIC);
    int first = load_log.kernel_count;

    device_lock(&device, CORE_CLOCK, (struct clock_lock){705, 705}, &error);
    run(LOAD_ARITHMETIC, 0.5);
    assert_true(isnan(load_log_find_change(&load_log, first, LOAD_ARITHMETIC, before_s).at_s));
}

/* What no simulated GPU does: it stalls, passes through other clocks, and its timer drifts. */
TEST(a_change_ends_after_its_ramp_despite_outliers)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct random random = random_stream(seed, 0);
        double now_s = 100, arrived_s = 0;

        set_case("seed %d", (int)seed);
        for (load_log.kernel_count = 0; load_log.kernel_count < 20200; load_log.kernel_count++) {
            int at = load_log.kernel_count - 20100;
            double seconds = at < -10 ? 0.001 : at < -1 ? 0.0012 : at < 0 ? 0.004 : 0.0015;

            seconds *= 1 + 0.01 * random_normal(&random) + (at == -30 || at == 20 ? 0.5 : 0);
            now_s += seconds;
            arrived_s = at < 0 ? now_s : arrived_s;
            load_log.kernels[load_log.kernel_count] = (struct kernel_time){
                LOAD_ARITHMETIC, seconds, 1.0002 * now_s, now_s + 0.002 * random_uniform(&random)};
        }
        assert_near(load_log_find_change(&load_log, 20050, LOAD_ARITHMETIC, 0.001).at_s, arrived_s,
                    0.0002);
    }
}

/* Starts the load, and gives the time range from its true start. */
static struct time_range step_up(double seconds)
{
    int first = load_log.kernel_count;
    double began_s = world->now_s;

    run(LOAD_ARITHMETIC, seconds);
    assert_near(load_log_ended_s(&load_log, first), began_s, 0.0002);
    return (struct time_range){began_s, world->now_s};
}

TEST(periods_and_lag_are_the_sensors)
{
    static const double periods_s[] = {0.02, 0.1, 0.25};

    for (int i = 0; i < COUNT_OF(periods_s); i++) {
        struct sim_setup setup = machine_setup(1, (uint64_t)i);

        set_case("period %g s", periods_s[i]);
        setup.counter_period_s = periods_s[i];
        start(setup, NULL);
        double lag_s = world->gpus->tick_s - world->now_s;
        struct time_range range = step_up(2);

        assert_near(load_log_interval_s(&load_log, range), TURN_S, 1e-9);
        assert_near(load_log_period_s(&load_log, SAMPLE_ENERGY, range), periods_s[i], 0.001);
        assert_near(load_log_lag_s(&load_log, range), lag_s, TURN_S);
        range.from_s += 2 * periods_s[i];
        assert_near(load_log_counter_ratio(&load_log, range), 1, 0.005);
    }
}

TEST(a_mean_over_a_second_lags_by_half_of_it)
{
    struct sim_setup setup = machine_setup(1, 1);

    setup.model = "h100";
    start(setup, "nvmlDeviceGetFieldValues,code=13");
    run(LOAD_NONE, 1.2);
    struct time_range range = step_up(1.5);
    assert_between(load_log_lag_s(&load_log, range), 0.5, 0.6);
    assert_near(load_log_period_s(&load_log, SAMPLE_POWER, range), 0.1, 0.001);
}

TEST(a_reading_that_often_repeats_keeps_its_period)
{
    struct random random = random_stream(1, 0);
    double power_w = 300;

    for (load_log.sample_count = 0; load_log.sample_count < 3000; load_log.sample_count++) {
        power_w += load_log.sample_count % 50 == 0 && random_uniform(&random) < 0.45;
        load_log.samples[load_log.sample_count] =
            (struct gpu_sample){.at_s = 0.002 * load_log.sample_count, .power_w = power_w};
    }
    assert_near(load_log_period_s(&load_log, SAMPLE_POWER, (struct time_range){0, 6}), 0.1, 1e-6);
}

TEST(faulty_sensors_show)
{
    start(machine_setup(1, 1), "counter-fast");
    run(LOAD_ARITHMETIC, 0.3);
    struct time_range range = {world->now_s, INFINITY};
    run(LOAD_ARITHMETIC, 1);
    assert_near(load_log_counter_ratio(&load_log, range), 1.2, 0.005);

    start(machine_setup(1, 1), "stuck-sensor");
    range = step_up(1);
    assert_true(isnan(load_log_period_s(&load_log, SAMPLE_ENERGY, range)));
    assert_true(isnan(load_log_lag_s(&load_log, range)));
    assert_true(isnan(load_log_counter_ratio(&load_log, range)));
}

/* For the oldest GPUs that CUDA 13 has, and for later ones. */
TEST(nvidias_assembler_takes_the_load)
{
    static char *const models[] = {"sm_75", "sm_90", "sm_100"};
    struct path source = scratch_text("load.ptx", load_ptx), binary = scratch_path("load.cubin");
    char *usual = "/usr/local/cuda/bin/ptxas", *ptxas = access(usual, X_OK) == 0 ? usual : "ptxas";
    char *command[] = {ptxas, "--warning-as-error", "-o", binary.text, source.text, "-arch", 0, 0};

    for (int i = 0; i < COUNT_OF(models); i++) {
        int status = -1;
        pid_t pid;

        command[6] = models[i];
        if (posix_spawnp(&pid, ptxas, NULL, NULL, command, environ) != 0) {
            print_message("there is no ptxas here\n");
            skip();
        }
        waitpid(pid, &status, 0);
        assert_int_equal(status, 0);
    }
}

RUN_TESTS(T(a_change_of_either_clock_is_placed_within_a_part_of_a_kernel),
          T(an_ignored_lock_is_no_change), T(a_change_ends_after_its_ramp_despite_outliers),
          T(periods_and_lag_are_the_sensors), T(a_mean_over_a_second_lags_by_half_of_it),
          T(a_reading_that_often_repeats_keeps_its_period), T(faulty_sensors_show),
          T(nvidias_assembler_takes_the_load))
