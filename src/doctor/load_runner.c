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
#define HURRIED_PERIOD_S 0.002
#define USUAL_PERIOD_S 0.02 /* more often, readings would hold up the calls that are timed */
#define COMPANY_PERIOD_S 1
#define START_PATIENCE_S 60
#define STALL_S 4

struct reader {
    struct belt *belt;
    struct device device;
};

/* Either thread may fail, and the first ends the process. */
static _Noreturn void give_up(struct belt *belt, const struct error *error)
{
    static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&first);
    belt->error = *error;
    belt->failed = true;
    subprocess_finish();
}

static bool check_alone(const struct device *device, int own, struct error *error)
{
    int count;

    return count_processes(device, &count, error) &&
           (count <= own || fail(error, "another process has started on it"));
}

/* A sensor that does not answer is a finding, and no reason to stop. */
static struct gpu_sample take_glance(const struct device *device, bool hurried)
{
    unsigned wanted =
        hurried ? SAMPLE_ENERGY : SAMPLE_CORE_CLOCK | SAMPLE_MEMORY_CLOCK | SAMPLE_REASONS;
    struct power_limits limits;
    struct gpu_sample sample;
    struct error unused;

    device_sample(device, wanted | SAMPLE_POWER, NAN, &sample, &unused);
    sample.at_s = clock_now_s();
    /* What must be restored is the limit that was set, and the enforced one may be lower. */
    if (!hurried && device_read_limits(device, &limits, &unused))
        sample.limit_w = limits.set_mw / 1e3;
    return sample;
}

static void *read_sensors(void *argument)
{
    const struct reader *reader = argument;
    struct tape *tape = &reader->belt->tape;
    struct error error = {.text = "it has taken too long"};

    for (double looked_s = clock_now_s(); tape->glance_count < GLANCES_MAX;) {
        bool hurried = reader->belt->hurried;

        tape->glances[tape->glance_count] = take_glance(&reader->device, hurried);
        tape->glance_count++;
        if (!hurried && clock_now_s() - looked_s > COMPANY_PERIOD_S) {
            looked_s = clock_now_s();
            if (!check_alone(&reader->device, 1, &error))
                break;
        }
        clock_sleep(hurried ? HURRIED_PERIOD_S : USUAL_PERIOD_S);
    }
    give_up(reader->belt, &error);
}

static bool turn(struct belt *belt, struct load *load, struct error *error)
{
    struct tape *tape = &belt->tape;
    enum lap lap = LAP_NOT_YET;
    struct stride stride;

    while (tape->stride_count < STRIDES_MAX &&
           (lap = load_take(load, &stride, error)) == LAP_DONE) {
        belt->fed_s = stride.seen_s = clock_now_s();
        tape->strides[tape->stride_count] = stride;
        tape->stride_count++;
    }
    if (load->watch.picked == load->watch.dropped)
        belt->fed_s = clock_now_s();
    belt->sized = load_is_sized(load);
    return lap != LAP_FAILED && load_feed(load, belt->wanted, error) &&
           (tape->stride_count < STRIDES_MAX || fail(error, "it has taken too long"));
}

/* CUDA is shown this GPU alone, so it cannot be mistaken for another, and no other is woken. */
static void run(void *shared)
{
    struct reader reader = {.belt = shared};
    struct belt *belt = shared;
    struct load load = {0};
    struct error error;
    struct nvml nvml;
    pthread_t thread;

    setenv("CUDA_VISIBLE_DEVICES", belt->uuid, 1);
    unsetenv("CUDA_LAUNCH_BLOCKING");
    if (nvml_start(&nvml, &error) && device_open(&nvml, belt->uuid, &reader.device, &error) &&
        check_alone(&reader.device, 0, &error) && load_open(&load, &error) &&
        (thread_start(&thread, read_sensors, &reader, "sensors") ||
         fail(&error, "cannot start a thread")))
        while (turn(belt, &load, &error))
            clock_sleep(FEED_PERIOD_S);
    give_up(belt, &error);
}

bool load_runner_start(struct load_runner *mill, const char *uuid, struct error *error)
{
    mill->started_s = clock_now_s();
    mill->belt = subprocess_open(&mill->subprocess, sizeof *mill->belt, error);
    if (!mill->belt)
        return false;
    TEXT_COPY(mill->belt->uuid, uuid);
    return subprocess_start(&mill->subprocess, run, error);
}

bool load_runner_is_ready(const struct load_runner *mill)
{
    return mill->belt->sized && mill->belt->tape.glance_count > 0;
}

bool load_runner_check(struct load_runner *mill, struct error *error)
{
    const struct belt *belt = mill->belt;
    bool ended = subprocess_has_ended(&mill->subprocess);
    double now_s = clock_now_s();

    if (belt->failed)
        return fail(error, "%s", belt->error.text);
    if (ended)
        return fail(error, "the process that ran the load has died");
    if (!load_runner_is_ready(mill))
        return now_s - mill->started_s < START_PATIENCE_S ||
               fail(error, "the load did not start in %d s", START_PATIENCE_S);
    if (now_s - belt->fed_s > STALL_S)
        return fail(error, "the load has hung for %d s", STALL_S);
    return now_s - belt->tape.glances[belt->tape.glance_count - 1].at_s < STALL_S ||
           fail(error, "NVML has not answered for %d s", STALL_S);
}

void load_runner_stop(struct load_runner *mill)
{
    subprocess_close(&mill->subprocess);
    mill->belt = NULL;
}
