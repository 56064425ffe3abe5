/* One GPU board, through NVML. Any of these calls can take milliseconds, or never return. */
#pragma once

#include <sys/types.h>

#include "gpu/driver.h"

enum {
    GPU_TEXT_SIZE = NVML_DEVICE_UUID_V2_BUFFER_SIZE,
    GPU_CLOCKS_MAX = 512,
    MEMORY_CLOCKS_MAX = 32,
    GPU_PROCESSES_MAX = 256
};

struct gpu_facts {
    char uuid[GPU_TEXT_SIZE];
    char name[GPU_TEXT_SIZE];
    int limit_w; /* as enforced; 0 if the GPU does not tell */
    int clock_count;
    int core_mhz[GPU_CLOCKS_MAX]; /* highest first */
    int memory_count;
    int memory_mhz[MEMORY_CLOCKS_MAX]; /* likewise */
};

struct device {
    const struct driver *nvml;
    nvmlDevice_t handle;
    char uuid[GPU_TEXT_SIZE]; /* the board's, as NVML writes it */
};

/* Those that may not be opened count too. */
bool device_count(const struct driver *nvml, int *count, struct error *error);

/* The UUID may lack its "GPU-" or "MIG-", as CUDA's does. A MIG slice resolves to its board. */
bool device_open(const struct driver *nvml, const char *uuid, struct device *device,
                 struct error *error);
bool device_open_index(const struct driver *nvml, unsigned index, struct device *device,
                       struct error *error);
bool device_read_model(const struct device *device, char model[static GPU_TEXT_SIZE],
                       struct error *error);
bool device_describe(const struct device *device, struct gpu_facts *facts, struct error *error);

/* "older", "ampere", "ada", "hopper", "blackwell" or "newer"; NULL if the driver does not say. */
const char *device_architecture(const struct device *device);

/* The N of its file /dev/nvidiaN, which need not be its index; or -1. */
int device_minor_number(const struct device *device);

/* Fails, with the reason, if this GPU's clocks are not ours to change and change back. */
bool device_check_controllable(const struct device *device, struct error *error);

/* Users below this are the system's. Its display server uses every GPU, and is not a job. */
enum { FIRST_REGULAR_UID = 1000 };

/* Lists graphics or else compute processes. In a container, pids may be the host's. */
bool device_list_processes(const struct device *device, bool graphics,
                           pid_t pids[static GPU_PROCESSES_MAX], int *count, struct error *error);

enum change {
    CHANGE_MADE,
    CHANGE_DENIED,     /* the GPU is as it was */
    CHANGE_IMPOSSIBLE, /* likewise, and it has no such setting */
    CHANGE_UNSURE
};

enum clock_kind { CORE_CLOCK, MEMORY_CLOCK, CLOCK_KINDS };

/* The range that a clock is held in. A zeroed one leaves it unlocked. */
struct clock_lock {
    int floor_mhz, top_mhz;
};

enum change device_lock(const struct device *device, enum clock_kind kind, struct clock_lock lock,
                        struct error *error);

/* Rounded up. */
static inline int whole_watts(unsigned milliwatts)
{
    return (int)((milliwatts + 999) / 1000);
}

/* The power limit that has been asked for, and the least and most that can be. */
struct power_limits {
    unsigned set_mw, least_mw, most_mw;
};

bool device_read_limits(const struct device *device, struct power_limits *limits,
                        struct error *error);
enum change device_set_limit(const struct device *device, unsigned limit_mw, struct error *error);

/*
 * Without persistence mode the driver unloads when the GPU is not in use, and forgets its limit and
 * its locks. A mode that cannot be read counts as off.
 */
bool device_is_persistent(const struct device *device);
enum change device_set_persistence(const struct device *device, bool on, struct error *error);
