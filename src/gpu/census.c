/*
 * Only CUDA knows what CUDA_VISIBLE_DEVICES means: its indices are not NVML's, and it has rules of
 * its own for prefixes, duplicates and mistakes. So where that is set, CUDA is asked.
 */
#include "gpu/census.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"

#define VISIBLE "CUDA_VISIBLE_DEVICES"

struct answer {
    struct census census;
    struct error error;
    bool found;
};

static bool list_all(struct census *census, struct error *error)
{
    struct nvml nvml;
    unsigned count = 0;

    if (!nvml_start(&nvml, error) || !NVML_CALL(&nvml, error, nvmlDeviceGetCount_v2, &count))
        return false;
    census->count = min_int((int)count, CENSUS_MAX);
    for (int i = 0; i < census->count; i++)
        text_format(census->names[i], GPU_TEXT_SIZE, "%d", i);
    return count > 0 || fail(error, "this machine has no NVIDIA GPU");
}

/* CUDA shows a process only one of several slices, but a launcher deals them out to its ranks. */
static void list_slices(const char *list, struct census *census)
{
    char copy[sizeof census->names], *rest = copy;

    TEXT_COPY(copy, list);
    for (census->count = 0; rest && *rest && census->count < CENSUS_MAX; census->count++)
        TEXT_COPY(census->names[census->count], strsep(&rest, ","));
}

static bool list_visible(const char *list, struct census *census, struct error *error)
{
    struct cuda cuda;
    int count = 0;

    if (!cuda_load(&cuda, error))
        return false;
    if (!cuda.cuInit || !cuda.cuDeviceGetCount || !cuda.cuDeviceGet ||
        cuda.cuInit(0) != CUDA_SUCCESS || cuda.cuDeviceGetCount(&count) != CUDA_SUCCESS ||
        count < 1)
        return fail(error, "CUDA finds no GPU with " VISIBLE "=\"%.200s\"", list);
    census->count = min_int(count, CENSUS_MAX);
    for (int i = 0; i < census->count; i++) {
        CUdevice device;
        if (cuda.cuDeviceGet(&device, i) != CUDA_SUCCESS ||
            !cuda_uuid(&cuda, device, census->names[i]))
            return fail(error,
                        "CUDA does not say which GPUs " VISIBLE " names (update the driver)");
    }
    return true;
}

static bool list(struct census *census, struct error *error)
{
    const char *visible = getenv(VISIBLE);

    if (!visible)
        return list_all(census, error);
    if (!text_starts_with(visible, "MIG-"))
        return list_visible(visible, census, error);
    list_slices(visible, census);
    return true;
}

/* The child answers in shared memory, and its end of the pipe closes as it exits. */
static void ask_child(double patience_s, struct answer *answer)
{
    int ends[2];

    if (pipe(ends) < 0)
        return;
    pid_t child = fork();
    if (child == 0) {
        answer->found = list(&answer->census, &answer->error);
        _exit(0);
    }
    close(ends[1]);
    bool ended = poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, (int)(1e3 * patience_s)) > 0;
    close(ends[0]);
    if (child > 0 && !ended)
        kill(child, SIGKILL);
    if (child > 0)
        waitpid(child, NULL, ended ? 0 : WNOHANG); /* one that is inside the driver may never end */
}

bool census_take(double patience_s, struct census *census, struct error *error)
{
    struct answer *answer =
        mmap(NULL, sizeof *answer, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (answer == MAP_FAILED)
        return fail_memory(error);
    error_set(&answer->error, false, "the NVIDIA driver is not answering");
    ask_child(patience_s, answer);

    bool found = answer->found;
    if (found)
        *census = answer->census;
    else
        *error = answer->error;
    munmap(answer, sizeof *answer);
    return found;
}

bool census_open(const struct nvml *nvml, const char *name, struct device *device,
                 struct error *error)
{
    char *rest;
    unsigned long index = strtoul(name, &rest, 10);

    return *name && !*rest ? device_open_index(nvml, (unsigned)index, device, error)
                           : device_open(nvml, name, device, error);
}
