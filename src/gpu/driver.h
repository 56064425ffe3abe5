/* NVIDIA's two libraries, loaded at run time. They stay loaded for the life of the process. */
#pragma once

#include "base/error.h"
#include "gpu/cuda_abi.h"
#include "gpu/nvml_abi.h"

/*
 * The functions of NVML. One that the driver lacks is NULL, which turns off only the features that
 * need it.
 */
struct driver {
#define X(name, ...) nvmlReturn_t (*name)(__VA_ARGS__);
    NVML_FUNCTIONS(X)
#undef X
    const char *(*nvmlErrorString)(nvmlReturn_t);
};

struct cuda {
#define X(name, ...) CUresult (*name)(__VA_ARGS__);
    CUDA_FUNCTIONS(X)
    CUDA_DEVICE_FUNCTIONS(X)
    CUDA_LOAD_FUNCTIONS(X)
#undef X
};

/* Loading makes no call into a library, so it cannot hang on a faulty driver. */
bool driver_load(struct driver *nvml, struct error *error);
bool cuda_load(struct cuda *cuda, struct error *error);

enum { BARE_UUID_SIZE = 37 };

/* Writes a device's UUID as NVML does, but without its "GPU-" or "MIG-". */
bool cuda_uuid(const struct cuda *cuda, CUdevice device, char text[static BARE_UUID_SIZE]);

/* Loads and initialises NVML. */
bool driver_start(struct driver *nvml, struct error *error);

/* Calls a function that may be missing, and gives its code. */
#define NVML_TRY(nvml, function, ...) \
    ((nvml)->function ? (nvml)->function(__VA_ARGS__) : (nvmlReturn_t)NVML_ERROR_FUNCTION_NOT_FOUND)

/* The same, but gives whether it succeeded. */
#define NVML_CALL(nvml, error, function, ...) \
    nvml_check(nvml, #function, NVML_TRY(nvml, function, __VA_ARGS__), error)

bool nvml_check(const struct driver *nvml, const char *function, nvmlReturn_t code,
                struct error *error);

/* Whether a code means that this GPU or driver does not have the feature at all. */
static inline bool nvml_lacks(nvmlReturn_t code)
{
    return code == NVML_ERROR_NOT_SUPPORTED || code == NVML_ERROR_FUNCTION_NOT_FOUND ||
           code == NVML_ERROR_DEPRECATED;
}
