#include "doctor/load_runner.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "gpu/capabilities.h"
#include "gpu/sensors.h"

#define FEED_PERIOD_S 0.002
#define FAST_PERIOD_S 0.002
#define USUAL_PERIOD_S 0.02 /* more often, readings would hold up the calls that are timed */
#define PROCESS_CHECK_S 1
#define START_TIMEOUT_S 60
#define STALL_S 4

struct reader {
    struct load_shared *shared;
    struct device device;
};

/* Either thread may fail, and the first ends the process. */
static _Noreturn void give_up(struct load_shared *shared, const struct error *error)
{
    static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&first);
    shared->error = *error;
    shared->failed = true;
    subprocess_finish();
}

static bool check_alone(const struct device *device, int own, struct error *error)
{
    int count;

    return count_processes(device, &count, error) &&
           (count <= own || fail(error, "another process has started on it"));
}

/* A sensor that does not answer is a finding, and no reason to stop. */
static struct gpu_sample take_sample(const struct device *device, bool samples_fast)
{
    unsigned wanted =
        samples_fast ? SAMPLE_ENERGY : SAMPLE_CORE_CLOCK | SAMPLE_MEMORY_CLOCK | SAMPLE_REASONS;
    struct power_limits limits;
    struct gpu_sample sample;
    struct error unused;

    device_sample(device, wanted | SAMPLE_POWER, NAN, &sample, &unused);
    sample.at_s = clock_now_s();
    /* What must be restored is the limit that was set, and the enforced one may be lower. */
    if (!samples_fast && device_read_limits(device, &limits, &unused))
        sample.limit_w = limits.set_mw / 1e3;
    return sample;
}

static void *read_sensors(void *argument)
{
    const struct reader *reader = argument;
    struct load_log *log = &reader->shared->log;
    struct error error = {.text = "it has taken too long"};

    for (double checked_s = clock_now_s(); log->sample_count < LOGGED_SAMPLES_MAX;) {
        bool samples_fast = reader->shared->samples_fast;

        log->samples[log->sample_count] = take_sample(&reader->device, samples_fast);
        log->sample_count++;
        if (!samples_fast && clock_now_s() - checked_s > PROCESS_CHECK_S) {
            checked_s = clock_now_s();
            if (!check_alone(&reader->device, 1, &error))
                break;
        }
        clock_sleep(samples_fast ? FAST_PERIOD_S : USUAL_PERIOD_S);
    }
    give_up(reader->shared, &error);
}

static bool feed_and_collect(struct load_shared *shared, struct load *load, struct error *error)
{
    struct load_log *log = &shared->log;
    enum timer_status status = TIMER_PENDING;
    struct kernel_time kernel;

    while (log->kernel_count < LOGGED_KERNELS_MAX &&
           (status = load_take(load, &kernel, error)) == TIMER_PASSED) {
        shared->fed_s = kernel.seen_s = clock_now_s();
        log->kernels[log->kernel_count] = kernel;
        log->kernel_count++;
    }
    if (load->timer.completed == load->timer.recorded)
        shared->fed_s = clock_now_s();
    shared->sized = load_is_sized(load);
    return status != TIMER_FAILED && load_feed(load, shared->wanted, error) &&
           (log->kernel_count < LOGGED_KERNELS_MAX || fail(error, "it has taken too long"));
}

/* The load is shown this GPU alone, so it cannot be mistaken for another, and no other is woken. */
static void run(void *memory)
{
    struct reader reader = {.shared = memory};
    struct load_shared *shared = memory;
    struct load load = {0};
    struct error error;
    struct driver driver;
    pthread_t thread;

    setenv("CUDA_VISIBLE_DEVICES", shared->uuid, 1);
    unsetenv("CUDA_LAUNCH_BLOCKING");
    if (driver_start(&driver, &error) &&
        device_open(&driver, shared->uuid, &reader.device, &error) &&
        check_alone(&reader.device, 0, &error) && load_open(&load, &error) &&
        (thread_start(&thread, read_sensors, &reader, "sensors") ||
         fail(&error, "cannot start a thread")))
        while (feed_and_collect(shared, &load, &error))
            clock_sleep(FEED_PERIOD_S);
    give_up(shared, &error);
}

bool load_runner_start(struct load_runner *runner, const char *uuid, struct error *error)
{
    runner->started_s = clock_now_s();
    runner->shared = subprocess_open(&runner->subprocess, sizeof *runner->shared, error);
    if (!runner->shared)
        return false;
    TEXT_COPY(runner->shared->uuid, uuid);
    return subprocess_start(&runner->subprocess, run, error);
}

bool load_runner_is_ready(const struct load_runner *runner)
{
    return runner->shared->sized && runner->shared->log.sample_count > 0;
}

bool load_runner_check(struct load_runner *runner, struct error *error)
{
    const struct load_shared *shared = runner->shared;
    bool ended = subprocess_has_ended(&runner->subprocess);
    double now_s = clock_now_s();

    if (shared->failed)
        return fail(error, "%s", shared->error.text);
    if (ended)
        return fail(error, "the process that ran the load has died");
    if (!load_runner_is_ready(runner))
        return now_s - runner->started_s < START_TIMEOUT_S ||
               fail(error, "the load did not start in %d s", START_TIMEOUT_S);
    if (now_s - shared->fed_s > STALL_S)
        return fail(error, "the load has hung for %d s", STALL_S);
    return now_s - shared->log.samples[shared->log.sample_count - 1].at_s < STALL_S ||
           fail(error, "the driver has not answered for %d s", STALL_S);
}

void load_runner_stop(struct load_runner *runner)
{
    subprocess_close(&runner->subprocess);
    runner->shared = NULL;
}
