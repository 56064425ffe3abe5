#include "gpu/device.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

enum { LISTED_MAX = 2048 };

bool device_count(const struct driver *nvml, int *count, struct error *error)
{
    unsigned listed = 0;
    bool known = NVML_CALL(nvml, error, nvmlDeviceGetCount_v2, &listed);

    *count = (int)listed;
    return known;
}

/* A search by UUID fails if any GPU has fallen off the bus, so then each is asked in turn. */
static bool find_by_index(const struct driver *nvml, const char *uuid, nvmlDevice_t *handle)
{
    struct device device;
    struct error unused;
    int count;

    device_count(nvml, &count, &unused);
    for (int index = 0; index < count; index++)
        if (device_open_index(nvml, (unsigned)index, &device, &unused) &&
            strcmp(device.uuid, uuid) == 0) {
            *handle = device.handle;
            return true;
        }
    return false;
}

static nvmlReturn_t find_handle(const struct driver *nvml, const char *prefix, const char *uuid,
                                nvmlDevice_t *handle)
{
    char full[GPU_TEXT_SIZE];

    if (!text_format(full, sizeof full, "%s%s", prefix, uuid))
        return NVML_ERROR_NOT_FOUND;
    nvmlReturn_t code = NVML_TRY(nvml, nvmlDeviceGetHandleByUUID, full, handle);
    if (code == NVML_ERROR_GPU_IS_LOST && find_by_index(nvml, full, handle))
        return NVML_SUCCESS;
    return code == NVML_ERROR_INVALID_ARGUMENT ? NVML_ERROR_NOT_FOUND : code;
}

bool device_open(const struct driver *nvml, const char *uuid, struct device *device,
                 struct error *error)
{
    bool bare = !text_starts_with(uuid, "GPU-") && !text_starts_with(uuid, "MIG-");
    unsigned is_slice = 0;

    *device = (struct device){.nvml = nvml};
    nvmlReturn_t code = find_handle(nvml, bare ? "GPU-" : "", uuid, &device->handle);
    if (code == NVML_ERROR_NOT_FOUND && bare)
        code = find_handle(nvml, "MIG-", uuid, &device->handle);
    if (code == NVML_ERROR_NOT_FOUND)
        return fail(error, "the driver knows no GPU with the UUID \"%.80s\"", uuid);
    if (!nvml_check(nvml, "nvmlDeviceGetHandleByUUID", code, error))
        return false;

    code = NVML_TRY(nvml, nvmlDeviceIsMigDeviceHandle, device->handle, &is_slice);
    if (!nvml_lacks(code) && !nvml_check(nvml, "nvmlDeviceIsMigDeviceHandle", code, error))
        return false;
    if (is_slice && !NVML_CALL(nvml, error, nvmlDeviceGetDeviceHandleFromMigDeviceHandle,
                               device->handle, &device->handle))
        return false;
    return NVML_CALL(nvml, error, nvmlDeviceGetUUID, device->handle, device->uuid,
                     sizeof device->uuid);
}

bool device_open_index(const struct driver *nvml, unsigned index, struct device *device,
                       struct error *error)
{
    *device = (struct device){.nvml = nvml};
    return NVML_CALL(nvml, error, nvmlDeviceGetHandleByIndex_v2, index, &device->handle) &&
           NVML_CALL(nvml, error, nvmlDeviceGetUUID, device->handle, device->uuid,
                     sizeof device->uuid);
}

static int falling(const void *a, const void *b)
{
    return COMPARE(*(const unsigned *)b, *(const unsigned *)a);
}

/* NVML promises no order and no length. A list that is too long is thinned, but keeps its ends. */
static int keep_clocks(unsigned *listed, unsigned count, int *mhz, int most)
{
    int total = min_int((int)count, LISTED_MAX), kept = min_int(total, most);

    qsort(listed, (size_t)total, sizeof *listed, falling);
    for (int i = 0; i < kept; i++)
        mhz[i] = (int)listed[i ? i * (total - 1) / (kept - 1) : 0];
    return kept;
}

/*
 * Core clocks are listed for one of the listed memory clocks, which the highest that a GPU reports
 * need not be. A GPU that does not list its clocks can still be measured.
 */
static bool list_clocks(const struct device *device, struct gpu_facts *facts, struct error *error)
{
    const struct driver *nvml = device->nvml;
    unsigned count = LISTED_MAX, listed[LISTED_MAX];

    nvmlReturn_t code =
        NVML_TRY(nvml, nvmlDeviceGetSupportedMemoryClocks, device->handle, &count, listed);
    if (code != NVML_SUCCESS || count == 0)
        return nvml_lacks(code) ||
               nvml_check(nvml, "nvmlDeviceGetSupportedMemoryClocks", code, error);
    facts->memory_count = keep_clocks(listed, count, facts->memory_mhz, MEMORY_CLOCKS_MAX);

    count = LISTED_MAX;
    code = NVML_TRY(nvml, nvmlDeviceGetSupportedGraphicsClocks, device->handle,
                    (unsigned)facts->memory_mhz[0], &count, listed);
    if (code != NVML_SUCCESS)
        return nvml_lacks(code) ||
               nvml_check(nvml, "nvmlDeviceGetSupportedGraphicsClocks", code, error);
    facts->clock_count = keep_clocks(listed, count, facts->core_mhz, GPU_CLOCKS_MAX);
    return true;
}

bool device_read_model(const struct device *device, char model[static GPU_TEXT_SIZE],
                       struct error *error)
{
    return NVML_CALL(device->nvml, error, nvmlDeviceGetName, device->handle, model, GPU_TEXT_SIZE);
}

bool device_describe(const struct device *device, struct gpu_facts *facts, struct error *error)
{
    const struct driver *nvml = device->nvml;
    unsigned limit_mw = 0;

    *facts = (struct gpu_facts){0};
    TEXT_COPY(facts->uuid, device->uuid);
    nvmlReturn_t code = NVML_TRY(nvml, nvmlDeviceGetEnforcedPowerLimit, device->handle, &limit_mw);
    facts->limit_w = (int)(limit_mw / 1000);
    return (nvml_lacks(code) || nvml_check(nvml, "nvmlDeviceGetEnforcedPowerLimit", code, error)) &&
           device_read_model(device, facts->name, error) && list_clocks(device, facts, error);
}

/* The driver gives its highest number to an architecture that is too new for it to name. */
const char *device_architecture(const struct device *device)
{
    unsigned number = 0;

    if (NVML_TRY(device->nvml, nvmlDeviceGetArchitecture, device->handle, &number) != NVML_SUCCESS)
        return NULL;
    switch (number) {
    case NVML_DEVICE_ARCH_AMPERE:
        return "ampere";
    case NVML_DEVICE_ARCH_ADA:
        return "ada";
    case NVML_DEVICE_ARCH_HOPPER:
        return "hopper";
    case NVML_DEVICE_ARCH_BLACKWELL:
        return "blackwell";
    default:
        return number < NVML_DEVICE_ARCH_AMPERE ? "older" : "newer";
    }
}

int device_minor_number(const struct device *device)
{
    unsigned minor = 0;

    return NVML_TRY(device->nvml, nvmlDeviceGetMinorNumber, device->handle, &minor) == NVML_SUCCESS
               ? (int)minor
               : -1;
}

bool device_check_controllable(const struct device *device, struct error *error)
{
    const struct driver *nvml = device->nvml;
    unsigned mode = 0, pending;

    if (!nvml->nvmlDeviceSetGpuLockedClocks || !nvml->nvmlDeviceResetGpuLockedClocks)
        return fail(error, "this NVIDIA driver is too old to lock clocks");
    nvmlReturn_t code = NVML_TRY(nvml, nvmlDeviceGetMigMode, device->handle, &mode, &pending);
    if (!nvml_lacks(code) && !nvml_check(nvml, "nvmlDeviceGetMigMode", code, error))
        return false;
    return mode != NVML_DEVICE_MIG_ENABLE ||
           fail(error, "the GPU is split with MIG, and all its slices share one clock");
}

bool device_list_processes(const struct device *device, bool graphics,
                           pid_t pids[static GPU_PROCESSES_MAX], int *count, struct error *error)
{
    nvmlProcessInfo_v2_t processes[GPU_PROCESSES_MAX] = {0};
    unsigned listed = GPU_PROCESSES_MAX;
    bool known = graphics ? NVML_CALL(device->nvml, error, nvmlDeviceGetGraphicsRunningProcesses_v2,
                                      device->handle, &listed, processes)
                          : NVML_CALL(device->nvml, error, nvmlDeviceGetComputeRunningProcesses_v2,
                                      device->handle, &listed, processes);

    *count = known ? min_int((int)listed, GPU_PROCESSES_MAX) : 0;
    for (int i = 0; i < *count; i++)
        pids[i] = (pid_t)processes[i].pid;
    return known;
}

static enum change judge_change(const struct driver *nvml, const char *function, nvmlReturn_t code,
                                const char *what, struct error *error)
{
    if (nvml_check(nvml, function, code, error))
        return CHANGE_MADE;
    if (code == NVML_ERROR_NO_PERMISSION)
        error_set(error, false, "the driver lets only " ADMINISTRATOR " change %s (%s)", what,
                  geteuid() == 0 ? "in a container, add CAP_SYS_ADMIN or use the host's wattshedd"
                                 : "run wattshedd as root");
    if (nvml_lacks(code))
        return CHANGE_IMPOSSIBLE;
    bool denied = code == NVML_ERROR_NO_PERMISSION || code == NVML_ERROR_INVALID_ARGUMENT;
    return denied ? CHANGE_DENIED : CHANGE_UNSURE;
}

#define CHANGE(device, what, error, function, ...)                                                 \
    judge_change((device)->nvml, #function, NVML_TRY((device)->nvml, function, __VA_ARGS__), what, \
                 error)

enum change device_lock(const struct device *device, enum clock_kind kind, struct clock_lock lock,
                        struct error *error)
{
    nvmlDevice_t gpu = device->handle;
    unsigned floor_mhz = (unsigned)lock.floor_mhz, top_mhz = (unsigned)lock.top_mhz;

    if (kind == CORE_CLOCK)
        return top_mhz ? CHANGE(device, "clocks", error, nvmlDeviceSetGpuLockedClocks, gpu,
                                floor_mhz, top_mhz)
                       : CHANGE(device, "clocks", error, nvmlDeviceResetGpuLockedClocks, gpu);
    /* A driver that could not unlock is never locked. */
    return top_mhz && device->nvml->nvmlDeviceResetMemoryLockedClocks
               ? CHANGE(device, "clocks", error, nvmlDeviceSetMemoryLockedClocks, gpu, floor_mhz,
                        top_mhz)
               : CHANGE(device, "clocks", error, nvmlDeviceResetMemoryLockedClocks, gpu);
}

bool device_read_limits(const struct device *device, struct power_limits *limits,
                        struct error *error)
{
    return NVML_CALL(device->nvml, error, nvmlDeviceGetPowerManagementLimit, device->handle,
                     &limits->set_mw) &&
           NVML_CALL(device->nvml, error, nvmlDeviceGetPowerManagementLimitConstraints,
                     device->handle, &limits->least_mw, &limits->most_mw);
}

enum change device_set_limit(const struct device *device, unsigned limit_mw, struct error *error)
{
    return CHANGE(device, "power limits", error, nvmlDeviceSetPowerManagementLimit, device->handle,
                  limit_mw);
}

bool device_is_persistent(const struct device *device)
{
    nvmlEnableState_t mode = NVML_FEATURE_DISABLED;

    return NVML_TRY(device->nvml, nvmlDeviceGetPersistenceMode, device->handle, &mode) ==
               NVML_SUCCESS &&
           mode == NVML_FEATURE_ENABLED;
}

enum change device_set_persistence(const struct device *device, bool on, struct error *error)
{
    return CHANGE(device, "persistence mode", error, nvmlDeviceSetPersistenceMode, device->handle,
                  on ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED);
}
