#include "gpu/exam.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "gpu/readout.h"

enum { COUNTER_STEPS = 4 };

#define POLL_S 0.002
#define WATCH_S 2.5

/* One GPU's exam. A call may never return, so its thread and the caller each hold a share in it. */
struct sitting {
    atomic_int holders;
    char name[GPU_TEXT_SIZE];
    struct exam exam;
};

static bool watch_counter(const struct device *device, struct exam *exam)
{
    double start_s = clock_now_s(), first_s = NAN, last_s = NAN, last_j = NAN;
    int steps = 0;

    for (; steps < COUNTER_STEPS && clock_now_s() < start_s + WATCH_S; clock_sleep(POLL_S)) {
        struct reading reading;

        if (!device_read_energy(device, &reading, &exam->fault))
            return false;
        exam->counts = !isnan(reading.energy_j);
        if (!exam->counts)
            break;
        if (reading.energy_j > last_j) {
            last_s = clock_now_s();
            first_s = steps++ ? first_s : last_s;
        }
        last_j = reading.energy_j;
    }
    exam->period_s = steps > 1 ? (last_s - first_s) / (steps - 1) : NAN;
    return true;
}

static bool is_the_systems(pid_t pid)
{
    struct stat status;
    char path[32];

    text_format(path, sizeof path, "/proc/%d", (int)pid);
    return stat(path, &status) == 0 && status.st_uid < FIRST_PERSON;
}

bool count_processes(const struct device *device, int *count, struct error *error)
{
    pid_t pids[GPU_PROCESSES_MAX];
    int drawing;

    if (!device_list_processes(device, false, pids, count, error) ||
        !device_list_processes(device, true, pids, &drawing, error))
        return false;
    for (int i = 0; i < drawing; i++)
        *count += !is_the_systems(pids[i]);
    return true;
}

static void examine(const char *name, struct exam *exam)
{
    struct device device;
    struct error unused;
    struct nvml nvml;
    unsigned index = 0;
    int core_mhz;

    exam->index = -1;
    if (!nvml_start(&nvml, &exam->fault))
        return;
    (void)NVML_TRY(&nvml, nvmlSystemGetDriverVersion, exam->driver, sizeof exam->driver);
    (void)NVML_TRY(&nvml, nvmlSystemGetCudaDriverVersion, &exam->cuda_version);
    if (!census_open(&nvml, name, &device, &exam->fault))
        return;
    if (NVML_CALL(&nvml, &unused, nvmlDeviceGetIndex, device.handle, &index))
        exam->index = (int)index;
    if (!device_describe(&device, &exam->facts, &exam->fault) || !watch_counter(&device, exam))
        return;
    count_processes(&device, &exam->processes, &exam->doubt);
    if (device_check_controllable(&device, &exam->handicap) && exam->facts.clock_count < 2)
        error_set(&exam->handicap, false, "the GPU offers no choice of clocks");
    if (!device_read_power(&device, &exam->power_w, &unused))
        exam->power_w = NAN;
    device_read_clock(&device, &core_mhz, &exam->reasons, &unused);
    exam->instant = !isnan(device_read_field(&device, NVML_FI_DEV_POWER_INSTANT));
    if (device_read_field(&device, NVML_FI_PWR_SMOOTHING_ENABLED) > 0)
        exam->floor_w = device_read_field(&device, NVML_FI_PWR_SMOOTHING_APPLIED_TMP_FLOOR);
}

static void let_go(struct sitting *sitting)
{
    if (--sitting->holders == 0)
        free(sitting);
}

static void *sit(void *argument)
{
    struct sitting *sitting = argument;

    examine(sitting->name, &sitting->exam);
    let_go(sitting);
    return NULL;
}

static struct sitting *start_sitting(const char *name)
{
    struct sitting *sitting = calloc(1, sizeof *sitting);
    pthread_t thread;

    if (!sitting)
        return NULL;
    sitting->holders = 2;
    TEXT_COPY(sitting->name, name);
    if (!thread_start(&thread, sit, sitting, "exam")) {
        free(sitting);
        return NULL;
    }
    pthread_detach(thread);
    return sitting;
}

bool exams_take(const struct census *census, double patience_s, struct exam *exams,
                struct error *error)
{
    struct sitting *sittings[CENSUS_MAX];
    double until_s = clock_now_s() + patience_s;
    int started = 0;

    for (; started < census->count; started++) {
        sittings[started] = start_sitting(census->names[started]);
        if (!sittings[started])
            break;
    }
    for (int i = 0; i < started; i++) {
        while (sittings[i]->holders > 1 && clock_now_s() < until_s)
            clock_sleep(10 * POLL_S);
        exams[i] =
            sittings[i]->holders == 1
                ? sittings[i]->exam
                : (struct exam){.fault.text = "the driver does not answer for it", .index = -1};
        let_go(sittings[i]);
    }
    return started == census->count || fail(error, "cannot start a thread");
}

bool exam_is_repeat(const struct exam *exams, int at)
{
    for (int i = 0; i < at; i++)
        if (*exams[at].facts.uuid && strcmp(exams[i].facts.uuid, exams[at].facts.uuid) == 0)
            return true;
    return false;
}
