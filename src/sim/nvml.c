/* The stand-in for libnvidia-ml.so.1. */
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/gpu_activity.h"
#include "base/text.h"
#include "sim/engine.h"
#include "sim/models.h"
#include "sim/stand_in.h"
#include "sim/unsupported.h"

enum { CUDA_13 = 13000 };

/* A handle is the address of one of these. The second row stands for a MIG slice of each GPU. */
struct nvmlDevice_st {
    char unused;
};
static struct nvmlDevice_st handles[2 * SIM_GPUS_MAX];

static struct sim_gpu *gpu_of(nvmlDevice_t device)
{
    struct sim_world *world = sim_attach();
    uintptr_t index = (uintptr_t)device - (uintptr_t)handles;

    if (!world || index >= sizeof handles || index % SIM_GPUS_MAX >= (uintptr_t)world->gpu_count)
        return NULL;
    return &world->gpus[index % SIM_GPUS_MAX];
}

/* This process's initialisations that have yet to be shut down. */
static atomic_int users;

#define ENTER_DRIVER()                         \
    ENTER(NULL, NVML_ERROR_DRIVER_NOT_LOADED); \
    if (!users)                                \
    return NVML_ERROR_UNINITIALIZED

/* Also declares `gpu`. `valid` is what else the arguments must satisfy. */
#define ENTER_DEVICE(valid)               \
    struct sim_gpu *gpu = gpu_of(device); \
    ENTER(gpu, NVML_ERROR_UNINITIALIZED); \
    if (!users)                           \
        return NVML_ERROR_UNINITIALIZED;  \
    if (!gpu || !(valid))                 \
    return NVML_ERROR_INVALID_ARGUMENT

#define SMOOTHING_FLOOR 0.6 /* of the power limit; only reported */
#define LOW_BOOST 0.85      /* of the top listed clock */
#define MEMORY_BYTES (80ULL << 30)
#define TEMPERATURE_C 40 /* whatever the load */
#define NO_INSTANCE 0xffffffffU

static nvmlReturn_t give_text(char *text, unsigned size, const char *value)
{
    return text_format(text, size, "%s", value) ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

static nvmlReturn_t give(unsigned *out, long value)
{
    *out = (unsigned)value;
    return NVML_SUCCESS;
}

static nvmlReturn_t give_milliwatts(unsigned *out, double watts)
{
    return give(out, lround(1e3 * watts));
}

static nvmlReturn_t give_clocks(unsigned *count, unsigned *out, const int *mhz, int listed)
{
    bool fits = out && *count >= (unsigned)listed;

    *count = (unsigned)listed;
    for (int i = 0; fits && i < listed; i++)
        out[i] = (unsigned)mhz[i];
    return fits ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

const char *nvmlErrorString(nvmlReturn_t code)
{
    static const char *const reasons[] = {
        [NVML_SUCCESS] = "Success",
        [NVML_ERROR_UNINITIALIZED] = "Uninitialized",
        [NVML_ERROR_INVALID_ARGUMENT] = "Invalid Argument",
        [NVML_ERROR_NOT_SUPPORTED] = "Not Supported",
        [NVML_ERROR_NO_PERMISSION] = "Insufficient Permissions",
        [NVML_ERROR_NOT_FOUND] = "Not Found",
        [NVML_ERROR_INSUFFICIENT_SIZE] = "Insufficient Size",
        [NVML_ERROR_DRIVER_NOT_LOADED] = "Driver Not Loaded",
        [NVML_ERROR_FUNCTION_NOT_FOUND] = "Function Not Found",
        [NVML_ERROR_GPU_IS_LOST] = "GPU is lost",
    };
    return code < COUNT_OF(reasons) && reasons[code] ? reasons[code] : "Unknown Error";
}

nvmlReturn_t nvmlInit_v2(void)
{
    ENTER(NULL, NVML_ERROR_DRIVER_NOT_LOADED);
    users++;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags)
{
    (void)flags;
    return nvmlInit_v2();
}

nvmlReturn_t nvmlShutdown(void)
{
    ENTER_DRIVER();
    users--;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    ENTER_DRIVER();
    return give_text(version, size, "0.0");
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version)
{
    ENTER_DRIVER();
    *version = CUDA_13;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
    ENTER_DRIVER();
    return give(count, world->gpu_count);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
    ENTER_DRIVER();
    if (index >= (unsigned)world->gpu_count)
        return NVML_ERROR_INVALID_ARGUMENT;
    if (sim_fault(world, SIM_NO_ACCESS, &world->gpus[index]))
        return NVML_ERROR_NO_PERMISSION;
    *device = &handles[index];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device)
{
    ENTER_DRIVER();
    bool slice = text_starts_with(uuid, "MIG-");

    if (!slice && !text_starts_with(uuid, "GPU-"))
        return NVML_ERROR_INVALID_ARGUMENT;
    /* The search touches every GPU. */
    for (int i = 0; i < world->gpu_count; i++)
        if (sim_fault(world, __func__, &world->gpus[i]) == NVML_ERROR_GPU_IS_LOST)
            return NVML_ERROR_GPU_IS_LOST;
    for (int i = 0; i < world->gpu_count; i++)
        if (strcmp(uuid + 4, world->gpus[i].uuid + 4) == 0 &&
            (!slice || sim_fault(world, SIM_MIG, &world->gpus[i]))) {
            *device = &handles[slice ? SIM_GPUS_MAX + i : i];
            return NVML_SUCCESS;
        }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceIsMigDeviceHandle(nvmlDevice_t device, unsigned *is_slice)
{
    ENTER_DEVICE(is_slice);
    return give(is_slice, device >= handles + SIM_GPUS_MAX);
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t device, nvmlDevice_t *board)
{
    ENTER_DEVICE(board && device >= handles + SIM_GPUS_MAX);
    *board = device - SIM_GPUS_MAX;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending)
{
    ENTER_DEVICE(current && pending);
    *current = *pending = sim_fault(world, SIM_MIG, gpu) ? NVML_DEVICE_MIG_ENABLE : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index)
{
    ENTER_DEVICE(index);
    return give(index, gpu - world->gpus);
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minor)
{
    ENTER_DEVICE(minor);
    long index = gpu - world->gpus;

    return give(minor,
                sim_fault(world, SIM_REVERSED_MINORS, gpu) ? world->gpu_count - 1 - index : index);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size)
{
    ENTER_DEVICE(uuid);
    const char *kind = device >= handles + SIM_GPUS_MAX ? "MIG" : "GPU";

    return text_format(uuid, size, "%s%s", kind, gpu->uuid + strlen(kind))
               ? NVML_SUCCESS
               : NVML_ERROR_INSUFFICIENT_SIZE;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size)
{
    ENTER_DEVICE(name);
    return give_text(name, size, world->name);
}

nvmlReturn_t nvmlDeviceGetArchitecture(nvmlDevice_t device, unsigned *architecture)
{
    ENTER_DEVICE(architecture);
    return give(architecture,
                world->model == H100 ? NVML_DEVICE_ARCH_HOPPER : NVML_DEVICE_ARCH_AMPERE);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates)
{
    ENTER_DEVICE(rates);
    if (sim_fault(world, SIM_MIG, gpu))
        return NVML_ERROR_NOT_SUPPORTED;
    rates->memory = 0;
    return give(&rates->gpu, lround(100 * gpu->utilisation));
}

/* Simulated jobs take none. */
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    ENTER_DEVICE(memory && memory->version == nvmlMemory_v2);
    *memory = (nvmlMemory_v2_t){nvmlMemory_v2, .total = MEMORY_BYTES, .free = MEMORY_BYTES};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
    ENTER_DEVICE(memory);
    *memory = (nvmlMemory_t){.total = MEMORY_BYTES, .free = MEMORY_BYTES};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
                                      unsigned *celsius)
{
    ENTER_DEVICE(celsius && sensor == 0);
    return give(celsius, TEMPERATURE_C);
}

/* Any number of processes may use it. */
nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t *mode)
{
    ENTER_DEVICE(mode);
    return give(mode, 0);
}

/* How many clocks the GPU lists above the highest that it can run at. */
static int count_unreached(const struct sim_world *world, const struct sim_gpu *gpu)
{
    int count = (int)((1 / LOW_BOOST - 1) * world->core_mhz[0] / CLOCK_STEP_MHZ);

    return sim_fault(world, SIM_LOW_BOOST, gpu) ? min_int(count, SIM_CLOCKS_MAX) : 0;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz)
{
    ENTER_DEVICE(mhz);
    return give(mhz, type == NVML_CLOCK_MEM
                         ? world->memory_mhz[0]
                         : world->core_mhz[0] + count_unreached(world, gpu) * CLOCK_STEP_MHZ);
}

nvmlReturn_t nvmlDeviceGetMaxCustomerBoostClock(nvmlDevice_t device, nvmlClockType_t type,
                                                unsigned *mhz)
{
    ENTER_DEVICE(mhz);
    return type != NVML_CLOCK_GRAPHICS || count_unreached(world, gpu)
               ? NVML_ERROR_NOT_SUPPORTED
               : give(mhz, world->core_mhz[0]);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz)
{
    ENTER_DEVICE(mhz);
    return give(mhz, type == NVML_CLOCK_MEM ? world->memory_mhz[gpu->memory_clock]
                                            : world->core_mhz[gpu->running_clock]);
}

nvmlReturn_t nvmlDeviceGetSupportedMemoryClocks(nvmlDevice_t device, unsigned *count, unsigned *mhz)
{
    ENTER_DEVICE(count);
    return give_clocks(count, mhz, world->memory_mhz, world->memory_count);
}

nvmlReturn_t nvmlDeviceGetSupportedGraphicsClocks(nvmlDevice_t device, unsigned memory_mhz,
                                                  unsigned *count, unsigned *mhz)
{
    ENTER_DEVICE(count);
    int clock = index_at_most(world->memory_mhz, world->memory_count, memory_mhz);
    int unreached = count_unreached(world, gpu), listed[2 * SIM_CLOCKS_MAX];

    if (memory_mhz != (unsigned)world->memory_mhz[clock])
        return NVML_ERROR_NOT_FOUND;
    for (int i = 0; i < unreached + world->clock_count; i++)
        listed[i] = i < unreached ? world->core_mhz[0] + (unreached - i) * CLOCK_STEP_MHZ
                                  : world->core_mhz[i - unreached];
    return give_clocks(count, mhz, listed, unreached + world->clock_count);
}

static nvmlReturn_t give_reasons(unsigned long long *bits, const struct sim_gpu *gpu)
{
    *bits = !sim_is_busy(gpu)                 ? nvmlClocksEventReasonGpuIdle
            : gpu->running_clock > gpu->clock ? nvmlClocksEventReasonSwPowerCap
                                              : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *bits)
{
    ENTER_DEVICE(bits);
    return give_reasons(bits, gpu);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long *bits)
{
    ENTER_DEVICE(bits);
    return give_reasons(bits, gpu);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *energy_mj)
{
    ENTER_DEVICE(energy_mj);
    *energy_mj =
        (unsigned long long)(1e3 * (gpu->ticked_j[0] - gpu->counter_zero_j + gpu->miscounted_j));
    return NVML_SUCCESS;
}

static double mean_power_w(const struct sim_world *world, const struct sim_gpu *gpu)
{
    return (gpu->ticked_j[0] - gpu->ticked_j[SIM_POWER_TICKS]) /
           (SIM_POWER_TICKS * world->tick_period_s);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power_mw)
{
    ENTER_DEVICE(power_mw);
    return give_milliwatts(power_mw,
                           world->averages_power ? mean_power_w(world, gpu) : gpu->instant_w);
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields)
{
    ENTER_DEVICE(fields);
    bool smooths = sim_fault(world, SIM_SMOOTHING, gpu);

    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
        if (field->fieldId == NVML_FI_DEV_POWER_INSTANT)
            field->nvmlReturn = give_milliwatts(&field->value.uiVal, gpu->instant_w);
        else if (world->averages_power && field->fieldId == NVML_FI_DEV_POWER_AVERAGE)
            field->nvmlReturn = give_milliwatts(&field->value.uiVal, mean_power_w(world, gpu));
        else if (smooths && field->fieldId == NVML_FI_PWR_SMOOTHING_ENABLED)
            field->nvmlReturn = give(&field->value.uiVal, 1);
        else if (smooths && field->fieldId == NVML_FI_PWR_SMOOTHING_APPLIED_TMP_FLOOR)
            field->nvmlReturn = give(&field->value.uiVal, (long)(SMOOTHING_FLOOR * gpu->limit_w));
        else
            field->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
    }
    return NVML_SUCCESS;
}

/* The stream keeps its past work, so a sample need only say when it was taken. */
struct nvmlGpmSample_st {
    const struct sim_gpu *gpu;
    double at_s;
};

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support)
{
    ENTER_DEVICE(support && support->version == NVML_GPM_SUPPORT_VERSION);
    return give(&support->isSupportedDevice, world->model == H100);
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample)
{
    ENTER_DRIVER();
    *sample = calloc(1, sizeof **sample);
    return *sample ? NVML_SUCCESS : NVML_ERROR_MEMORY;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample)
{
    free(sample);
    return sample ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample)
{
    ENTER_DEVICE(sample);
    *sample = (struct nvmlGpmSample_st){gpu, world->now_s};
    return world->model == H100 ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

/*
 * What one second of a piece of work holds at the top clock. Work that is given in seconds computes
 * for the part that grows as the clock falls, and moves memory for the rest.
 */
static struct gpu_activity activity_of(const struct sim_world *world, const struct sim_gpu *gpu,
                                       const struct sim_item *item)
{
    const struct gpu_model *model = &gpu_models[world->model];
    int lowest = world->clock_count - 1;

    if (item->kind == SIM_KERNEL)
        return (struct gpu_activity){{1, item->flops / model->flops_per_s / item->seconds,
                                      item->bytes / model->bytes_per_s / item->seconds}};

    double filled = item->work == WS_SIM_COLLECTIVE ? 0 : 1 - item->unfilled;
    double computing = (gpu->responses[item->work].slowdown[lowest] - 1) /
                       ((double)world->core_mhz[0] / world->core_mhz[lowest] - 1);
    return (struct gpu_activity){{1, filled * computing, filled * (1 - computing)}};
}

static struct gpu_activity activity_between(const struct sim_world *world,
                                            const struct sim_gpu *gpu, double from_s, double to_s)
{
    struct gpu_activity sum = {0};

    for (uint64_t next = gpu->retired + gpu->working;
         next > 0 && gpu->enqueued - next < SIM_QUEUE_SLOTS; next--) {
        const struct sim_item *item = &gpu->queue[(next - 1) % SIM_QUEUE_SLOTS];
        double ended_s = next > gpu->retired ? to_s : lesser(item->ended_s, to_s);
        double within_s = ended_s - greater(item->began_s, from_s);

        if (item->kind != SIM_WORK && item->kind != SIM_KERNEL)
            continue;
        if (ended_s < from_s)
            break;
        for (int kind = 0; kind < ACTIVITY_KINDS && within_s > 0; kind++)
            sum.time_s[kind] += within_s * activity_of(world, gpu, item).time_s[kind];
    }
    return sum;
}

/* All arithmetic counts as the tensor cores'. */
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *query)
{
    ENTER_DRIVER();
    const struct nvmlGpmSample_st *from = query->sample1, *to = query->sample2;

    if (query->version != NVML_GPM_METRICS_GET_VERSION || !from || !to || !to->gpu ||
        from->gpu != to->gpu || !(to->at_s > from->at_s))
        return NVML_ERROR_INVALID_ARGUMENT;

    struct gpu_activity activity = activity_between(world, to->gpu, from->at_s, to->at_s);
    for (nvmlGpmMetric_t *metric = query->metrics; metric < query->metrics + query->numMetrics;
         metric++) {
        unsigned id = metric->metricId;
        double time_s = id == NVML_GPM_METRIC_GRAPHICS_UTIL     ? activity.time_s[ACTIVITY_BUSY]
                        : id == NVML_GPM_METRIC_ANY_TENSOR_UTIL ? activity.time_s[ACTIVITY_COMPUTE]
                        : id == NVML_GPM_METRIC_DRAM_BW_UTIL    ? activity.time_s[ACTIVITY_MEMORY]
                        : id == NVML_GPM_METRIC_FP32_UTIL || id == NVML_GPM_METRIC_FP16_UTIL ? 0
                                                                                             : NAN;

        metric->value = 100 * time_s / (to->at_s - from->at_s);
        metric->nvmlReturn = isnan(time_s) ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
    }
    return NVML_SUCCESS;
}

static nvmlReturn_t give_processes(struct sim_gpu *gpu, bool draws, unsigned *count,
                                   nvmlProcessInfo_v2_t *out)
{
    pid_t pids[SIM_PROCESSES_MAX];
    unsigned listed = (unsigned)sim_processes_list(&gpu->processes, draws, pids);
    bool fits = listed <= (out ? *count : 0);

    *count = listed;
    for (unsigned i = 0; fits && i < listed; i++)
        out[i] = (nvmlProcessInfo_v2_t){(unsigned)pids[i], 0, NO_INSTANCE, NO_INSTANCE};
    return fits ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_v2_t *processes)
{
    ENTER_DEVICE(count);
    return give_processes(gpu, false, count, processes);
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v2(nvmlDevice_t device, unsigned *count,
                                                      nvmlProcessInfo_v2_t *processes)
{
    ENTER_DEVICE(count);
    return give_processes(gpu, true, count, processes);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_v2_t *processes)
{
    return nvmlDeviceGetComputeRunningProcesses_v2(device, count, processes);
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                      nvmlProcessInfo_v2_t *processes)
{
    return nvmlDeviceGetGraphicsRunningProcesses_v2(device, count, processes);
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *limit_mw)
{
    ENTER_DEVICE(limit_mw);
    return give_milliwatts(limit_mw, gpu->limit_w);
}

nvmlReturn_t nvmlDeviceGetPowerManagementLimit(nvmlDevice_t device, unsigned *limit_mw)
{
    ENTER_DEVICE(limit_mw);
    return give_milliwatts(limit_mw, gpu->limit_w);
}

nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t device, unsigned *limit_mw)
{
    ENTER_DEVICE(limit_mw);
    return give_milliwatts(limit_mw, world->most_limit_w);
}

nvmlReturn_t nvmlDeviceGetPowerManagementLimitConstraints(nvmlDevice_t device, unsigned *least_mw,
                                                          unsigned *most_mw)
{
    ENTER_DEVICE(least_mw && most_mw);
    give_milliwatts(least_mw, world->least_limit_w);
    return give_milliwatts(most_mw, world->most_limit_w);
}

nvmlReturn_t nvmlDeviceGetPersistenceMode(nvmlDevice_t device, nvmlEnableState_t *mode)
{
    ENTER_DEVICE(mode);
    return give(mode, sim_is_persistent(world, gpu) ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED);
}

nvmlReturn_t nvmlDeviceSetPersistenceMode(nvmlDevice_t device, nvmlEnableState_t mode)
{
    ENTER_DEVICE(mode <= NVML_FEATURE_ENABLED);
    gpu->persistence = mode == NVML_FEATURE_ENABLED ? SIM_PERSISTENT : SIM_NOT_PERSISTENT;
    gpu->setter_calls++;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceSetPowerManagementLimit(nvmlDevice_t device, unsigned limit_mw)
{
    ENTER_DEVICE(limit_mw >= 1e3 * world->least_limit_w && limit_mw <= 1e3 * world->most_limit_w);
    gpu->used = true;
    sim_change_limit(world, gpu, limit_mw / 1e3);
    return NVML_SUCCESS;
}

/* These return after the switch time. NVML does not promise that the change has acted by then. */
nvmlReturn_t nvmlDeviceSetGpuLockedClocks(nvmlDevice_t device, unsigned least_mhz,
                                          unsigned most_mhz)
{
    ENTER_DEVICE(least_mhz <= most_mhz);
    int clock = index_at_most(world->core_mhz, world->clock_count, most_mhz);

    gpu->lock_asked_s = world->now_s;
    call_wait(&call, sim_change_clock(world, gpu, clock, true) - world->now_s);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceResetGpuLockedClocks(nvmlDevice_t device)
{
    ENTER_DEVICE(true);
    call_wait(&call, sim_change_clock(world, gpu, 0, false) - world->now_s);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceSetMemoryLockedClocks(nvmlDevice_t device, unsigned least_mhz,
                                             unsigned most_mhz)
{
    ENTER_DEVICE(least_mhz <= most_mhz);
    int clock = index_at_most(world->memory_mhz, world->memory_count, most_mhz);

    if (world->memory_count == 1)
        return NVML_ERROR_NOT_SUPPORTED;
    call_wait(&call, sim_change_memory(world, gpu, clock, true) - world->now_s);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceResetMemoryLockedClocks(nvmlDevice_t device)
{
    ENTER_DEVICE(true);
    if (world->memory_count == 1)
        return NVML_ERROR_NOT_SUPPORTED;
    call_wait(&call, sim_change_memory(world, gpu, 0, false) - world->now_s);
    return NVML_SUCCESS;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define X(name, ...)                                    \
    nvmlReturn_t name(nvmlDevice_t device, __VA_ARGS__) \
    {                                                   \
        ENTER_DEVICE(true);                             \
        return NVML_ERROR_NOT_SUPPORTED;                \
    }
UNSUPPORTED_NVML_FUNCTIONS(X) /* NOLINT(misc-unused-parameters) */
#undef X
