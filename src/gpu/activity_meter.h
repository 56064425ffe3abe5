/*
 * Sums a GPU's activity from NVML's GPM metrics, which Hopper and later have. They need no profiler
 * and no privilege. Where they cannot be read the sums stand still, and that is no error.
 */
#pragma once

#include "base/gpu_activity.h"
#include "gpu/device.h"

struct activity_meter {
    const struct device *device;  /* NULL while the meter is off */
    nvmlGpmSample_t older, newer; /* the driver's buffers */
    double sampled_s;
    struct gpu_activity total;
};

void activity_meter_open(struct activity_meter *meter, const struct device *device, double now_s);

/* Calls the driver at most once a second. */
void activity_meter_poll(struct activity_meter *meter, double now_s);

/* Adds the time since the last sample. A zeroed meter may be closed too. */
void activity_meter_close(struct activity_meter *meter, double now_s);
