/* Which GPUs a job that is started from this process can use. */
#pragma once

#include "gpu/device.h"

enum { VISIBLE_GPUS_MAX = 128 };

struct visible_gpus {
    int count;
    char names[VISIBLE_GPUS_MAX][GPU_TEXT_SIZE]; /* each a UUID, or else one of NVML's indices */
};

/*
 * Fails if there are none. It forks, so that a driver that hangs costs only `timeout_s`, and so
 * that CUDA never starts in the caller.
 */
bool visible_gpus_take(double timeout_s, struct visible_gpus *gpus, struct error *error);

/* Opens the GPU of one of those names. Several MIG slices may lead to one board. */
bool visible_gpus_open(const struct driver *nvml, const char *name, struct device *device,
                       struct error *error);
