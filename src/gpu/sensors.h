/* A GPU's sensors. */
#pragma once

#include <math.h>

#include "gpu/device.h"

/* One of NVML's fields, for the GPU alone and not its module. NAN if it does not answer. */
double device_read_field(const struct device *device, unsigned id);

struct reading {
    double energy_j; /* the counter; NAN if the GPU has none */
    double power_w;  /* read only in the counter's place; else NAN */
};

bool device_read_energy(const struct device *device, struct reading *reading, struct error *error);

bool device_read_power(const struct device *device, double *power_w, struct error *error);

/* Whether a counter can have risen by so much in that time, without a reset or a jump. */
static inline bool counter_is_sound(double added_j, double elapsed_s)
{
    const double impossible_w = 5000;

    return added_j >= 0 && added_j <= impossible_w * (elapsed_s + 1);
}

/* A counter that has stood still for so long is dead: even an idle GPU's moves. */
#define SENSOR_STALE_S 3

/*
 * Call after each reading, with `*still_s` NAN at first. A reading can come long after its `now_s`,
 * so the counter is known to have stood still only since the first one that found it unmoved.
 */
static inline bool counter_is_dead(double *still_s, bool moved, double now_s)
{
    *still_s = moved ? NAN : fmin(*still_s, now_s);
    return now_s - *still_s >= SENSOR_STALE_S;
}

enum sensor_kind {
    SENSOR_ENERGY_J,
    SENSOR_LIMIT_W, /* as enforced */
    SENSOR_CORE_MHZ,
    SENSOR_MEMORY_MHZ,
    SENSOR_UTILISATION, /* a share of the time */
    SENSOR_REASONS,     /* NVML's bits for why the clock is not higher */
};

/* NAN if it is unknown. A failure goes into `trouble` if that is empty; a lack is no failure. */
double device_read(const struct device *device, enum sensor_kind sensor, struct error *trouble);

/* The clock that the GPU really runs at, and the reasons for it. */
bool device_read_clock(const struct device *device, int *core_mhz, unsigned *reasons,
                       struct error *error);
