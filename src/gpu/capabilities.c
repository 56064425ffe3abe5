#include "gpu/capabilities.h"

#include <math.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/counter_check.h"
#include "base/text.h"
#include "gpu/energy_counter.h"
#include "gpu/parallel.h"

enum { COUNTER_STEPS = 6 };

#define POLL_S 0.002
#define TIMING_S 2.5

static bool time_counter(const struct device *device, struct capabilities *capabilities)
{
    double start_s = clock_now_s(), first_s = NAN, last_s = NAN;
    struct counter_check check = {0};
    struct energy_counter counter;
    int steps = 0;

    energy_counter_init(&counter, POLL_S, start_s);
    for (; steps < COUNTER_STEPS && clock_now_s() < start_s + TIMING_S; clock_sleep(POLL_S)) {
        struct gpu_sample sample, load;
        struct error unused;

        if (!device_sample(device, SAMPLE_ENERGY, clock_now_s(), &sample, &capabilities->fault))
            return false;
        capabilities->counts = !sample.lacks_counter;
        if (!capabilities->counts)
            break;
        struct energy_update update = energy_counter_add(&counter, &sample);
        device_sample(device, SAMPLE_POWER | SAMPLE_UTILISATION, sample.at_s, &load, &unused);
        counter_check_add(&check, (struct counter_sample){sample.at_s, load.power_w,
                                                          energy_update_rise_j(update),
                                                          is_intermittent(load.utilisation)});
        if (update.state == COUNTER_ROSE) {
            last_s = clock_now_s();
            first_s = steps++ ? first_s : last_s;
        }
    }
    capabilities->counter_ratio = counter_check_ratio(&check);
    capabilities->period_s = steps > 1 ? (last_s - first_s) / (steps - 1) : NAN;
    return true;
}

static bool is_system_process(pid_t pid)
{
    struct stat status;
    char path[32];

    text_format(path, sizeof path, "/proc/%d", (int)pid);
    return stat(path, &status) == 0 && status.st_uid < FIRST_REGULAR_UID;
}

bool count_processes(const struct device *device, int *count, struct error *error)
{
    pid_t pids[GPU_PROCESSES_MAX];
    int drawing;

    if (!device_list_processes(device, false, pids, count, error) ||
        !device_list_processes(device, true, pids, &drawing, error))
        return false;
    for (int i = 0; i < drawing; i++)
        *count += !is_system_process(pids[i]);
    return true;
}

static void inspect(void *task)
{
    struct capabilities *capabilities = task;
    struct gpu_sample sample;
    struct device device;
    struct error unused;
    struct driver nvml;
    unsigned index = 0;

    *capabilities->fault.text = '\0';
    if (!driver_start(&nvml, &capabilities->fault))
        return;
    (void)NVML_TRY(&nvml, nvmlSystemGetDriverVersion, capabilities->driver,
                   sizeof capabilities->driver);
    (void)NVML_TRY(&nvml, nvmlSystemGetCudaDriverVersion, &capabilities->api_version);
    if (!visible_gpus_open(&nvml, capabilities->name, &device, &capabilities->fault))
        return;
    if (NVML_CALL(&nvml, &unused, nvmlDeviceGetIndex, device.handle, &index))
        capabilities->index = (int)index;
    if (!device_describe(&device, &capabilities->facts, &capabilities->fault) ||
        !time_counter(&device, capabilities))
        return;
    count_processes(&device, &capabilities->processes, &capabilities->doubt);
    if (device_check_controllable(&device, &capabilities->no_control_reason) &&
        capabilities->facts.clock_count < 2)
        error_set(&capabilities->no_control_reason, false, "the GPU offers no choice of clocks");
    device_sample(&device, SAMPLE_POWER | SAMPLE_REASONS, clock_now_s(), &sample, &unused);
    capabilities->power_w = sample.power_w;
    capabilities->reasons = sample_reasons(&sample);
    capabilities->instant = !isnan(device_read_field(&device, NVML_FI_DEV_POWER_INSTANT));
    if (device_read_field(&device, NVML_FI_PWR_SMOOTHING_ENABLED) > 0)
        capabilities->floor_w = device_read_field(&device, NVML_FI_PWR_SMOOTHING_APPLIED_TMP_FLOOR);
}

bool capabilities_take(const struct visible_gpus *gpus, double timeout_s,
                       struct capabilities *capabilities, struct error *error)
{
    for (int i = 0; i < gpus->count; i++) {
        capabilities[i] =
            (struct capabilities){.fault.text = "the driver does not answer for it", .index = -1};
        TEXT_COPY(capabilities[i].name, gpus->names[i]);
    }
    return parallel_run(inspect, capabilities, sizeof *capabilities, gpus->count, timeout_s, error);
}

bool capabilities_is_repeat(const struct capabilities *capabilities, int at)
{
    for (int i = 0; i < at; i++)
        if (*capabilities[at].facts.uuid &&
            strcmp(capabilities[i].facts.uuid, capabilities[at].facts.uuid) == 0)
            return true;
    return false;
}
