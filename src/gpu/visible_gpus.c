/*
 * Only CUDA knows what CUDA_VISIBLE_DEVICES means: its indices are not NVML's, and it has rules of
 * its own for prefixes, duplicates and mistakes. So where that is set, CUDA is asked.
 */
#include "gpu/visible_gpus.h"

#include <stdlib.h>

#include "base/text.h"
#include "gpu/subprocess.h"

#define VISIBLE "CUDA_VISIBLE_DEVICES"

struct answer {
    struct visible_gpus gpus;
    struct error error;
    bool found;
    bool barred[VISIBLE_GPUS_MAX];
};

/*
 * NVML also counts the GPUs that this process may not open. The list is complete before they are
 * looked for, so a GPU that hangs there costs time and nothing else.
 */
static void list_all(struct answer *answer)
{
    struct visible_gpus *gpus = &answer->gpus;
    struct error *error = &answer->error;
    struct driver nvml;
    nvmlDevice_t unused;
    int count;

    if (!driver_start(&nvml, error) || !device_count(&nvml, &count, error))
        return;
    if (count == 0)
        error_set(error, false, "this machine has no NVIDIA GPU");
    gpus->count = min_int(count, VISIBLE_GPUS_MAX);
    for (int i = 0; i < gpus->count; i++)
        text_format(gpus->names[i], GPU_TEXT_SIZE, "%d", i);
    answer->found = count > 0;
    for (int i = 0; i < gpus->count; i++)
        answer->barred[i] = NVML_TRY(&nvml, nvmlDeviceGetHandleByIndex_v2, (unsigned)i, &unused) ==
                            NVML_ERROR_NO_PERMISSION;
}

/* CUDA shows a process only one of several slices, but a launcher hands them out to its ranks. */
static void list_slices(const char *list, struct visible_gpus *gpus)
{
    char copy[sizeof gpus->names], *rest = copy;

    TEXT_COPY(copy, list);
    for (gpus->count = 0; rest && *rest && gpus->count < VISIBLE_GPUS_MAX; gpus->count++)
        TEXT_COPY(gpus->names[gpus->count], strsep(&rest, ","));
}

static bool list_visible(const char *list, struct visible_gpus *gpus, struct error *error)
{
    struct cuda cuda;
    int count = 0;

    if (!cuda_load(&cuda, error))
        return false;
    if (!cuda.cuInit || !cuda.cuDeviceGetCount || !cuda.cuDeviceGet ||
        cuda.cuInit(0) != CUDA_SUCCESS || cuda.cuDeviceGetCount(&count) != CUDA_SUCCESS ||
        count < 1)
        return fail(error, "CUDA finds no GPU with " VISIBLE "=\"%.200s\"", list);
    gpus->count = min_int(count, VISIBLE_GPUS_MAX);
    for (int i = 0; i < gpus->count; i++) {
        CUdevice device;
        if (cuda.cuDeviceGet(&device, i) != CUDA_SUCCESS ||
            !cuda_uuid(&cuda, device, gpus->names[i]))
            return fail(error,
                        "CUDA does not say which GPUs " VISIBLE " names (update the driver)");
    }
    return true;
}

static void list(void *shared)
{
    const char *visible = getenv(VISIBLE);
    struct answer *answer = shared;

    if (!visible) {
        list_all(answer);
    } else if (text_starts_with(visible, "MIG-")) {
        list_slices(visible, &answer->gpus);
        answer->found = true;
    } else {
        answer->found = list_visible(visible, &answer->gpus, &answer->error);
    }
}

static bool take_answer(const struct answer *answer, struct visible_gpus *gpus, struct error *error)
{
    if (!answer->found)
        return fail(error, "%s", answer->error.text);
    gpus->count = 0;
    for (int i = 0; i < answer->gpus.count; i++)
        if (!answer->barred[i])
            memcpy(gpus->names[gpus->count++], answer->gpus.names[i], GPU_TEXT_SIZE);
    return gpus->count > 0 || fail(error, "you may open none of this machine's NVIDIA GPUs");
}

bool visible_gpus_take(double timeout_s, struct visible_gpus *gpus, struct error *error)
{
    struct subprocess subprocess;
    struct answer *answer = subprocess_open(&subprocess, sizeof *answer, error);

    if (!answer)
        return false;
    error_set(&answer->error, false, "the NVIDIA driver is not answering");
    bool found =
        subprocess_run(&subprocess, list, timeout_s, error) && take_answer(answer, gpus, error);
    subprocess_close(&subprocess);
    return found;
}

bool visible_gpus_open(const struct driver *nvml, const char *name, struct device *device,
                       struct error *error)
{
    char *rest;
    unsigned long index = strtoul(name, &rest, 10);

    return *name && !*rest ? device_open_index(nvml, (unsigned)index, device, error)
                           : device_open(nvml, name, device, error);
}
