#include "gpu/driver.h"

#include <stdio.h>

#include "base/library.h"

static void *open_library(const char *name, struct error *error)
{
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);

    if (!library)
        error_set(error, false, "there is no NVIDIA driver here (%s cannot be loaded)", name);
    return library;
}

bool driver_load(struct driver *nvml, struct error *error)
{
    void *library = open_library("libnvidia-ml.so.1", error);

    if (!library)
        return false;
#define X(name, ...) bind_function(library, #name, &nvml->name);
    NVML_FUNCTIONS(X)
    X(nvmlErrorString, )
#undef X
    return true;
}

bool cuda_load(struct cuda *cuda, struct error *error)
{
    void *library = open_library("libcuda.so.1", error);
    const char *missing = NULL;

    if (!library)
        return false;
#define X(name, ...) missing = bind_function(library, #name, &cuda->name) ? missing : #name;
    CUDA_FUNCTIONS(X)
#undef X
#define X(name, ...) bind_function(library, #name, &cuda->name);
    CUDA_DEVICE_FUNCTIONS(X)
    CUDA_LOAD_FUNCTIONS(X)
#undef X
    return !missing || fail(error, "the CUDA driver lacks %s (update it)", missing);
}

bool cuda_uuid(const struct cuda *cuda, CUdevice device, char text[static BARE_UUID_SIZE])
{
    CUuuid uuid;

    if (!cuda->cuDeviceGetUuid_v2 || cuda->cuDeviceGetUuid_v2(&uuid, device) != CUDA_SUCCESS)
        return false;
    for (int i = 0; i < COUNT_OF(uuid.bytes); i++)
        text += sprintf(text, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "",
                        (unsigned char)uuid.bytes[i]);
    return true;
}

bool driver_start(struct driver *nvml, struct error *error)
{
    return driver_load(nvml, error) && NVML_CALL(nvml, error, nvmlInit_v2, );
}

bool nvml_check(const struct driver *nvml, const char *function, nvmlReturn_t code,
                struct error *error)
{
    if (code == NVML_SUCCESS)
        return true;
    if (code == NVML_ERROR_DRIVER_NOT_LOADED)
        return fail(error, "the NVIDIA driver is not loaded");
    if (code == NVML_ERROR_LIB_RM_VERSION_MISMATCH)
        return fail(error, "NVIDIA's libraries and kernel module are of different versions "
                           "(after an update of the driver, reboot)");
    return fail(error, "%s failed: %s (NVML error %u)", function,
                nvml->nvmlErrorString ? nvml->nvmlErrorString(code) : "no reason given", code);
}
