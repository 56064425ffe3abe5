/* Which GPUs a job that is started from this process can use. */
#pragma once

#include "gpu/device.h"

enum { CENSUS_MAX = 128 };

struct census {
    int count;
    char names[CENSUS_MAX][GPU_TEXT_SIZE]; /* each a UUID, or else one of NVML's indices */
};

/*
 * Fails if there are none. It forks, so that a driver that hangs costs only `patience_s`, and so
 * that CUDA never starts in the caller.
 */
bool census_take(double patience_s, struct census *census, struct error *error);

/* Opens the GPU of one of those names. Several MIG slices may lead to one board. */
bool census_open(const struct nvml *nvml, const char *name, struct device *device,
                 struct error *error);
