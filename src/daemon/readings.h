/* A GPU's sensors, and the energy that they add up to. What is unknown is NAN. */
#pragma once

#include "gpu/sensors.h"

struct snapshot {
    double at_s;
    double power_w, limit_w, counter_j, mhz[CLOCK_KINDS];
    double reasons;     /* NVML's bits for why the clock is not higher */
    bool has_counter;   /* whether or not it could be read this time */
    struct error fault; /* why energy could not be read, or empty */
};

void snapshot_take(const struct device *device, double now_s, struct snapshot *snapshot);

struct readings {
    struct snapshot latest;
    double fresh_s;              /* when they last showed life */
    double counter_j, counted_s; /* the counter's latest change */
    double total_j;              /* since the daemon started */
    double pressed_s;            /* when the power limit was last seen to hold the GPU back */
};

/* Energy since the snapshot before. */
struct increment {
    double added_j;
    bool has_gap; /* some of it is lost for good */
};

void readings_open(struct readings *readings, double now_s);
struct increment readings_add(struct readings *readings, const struct snapshot *snapshot);

static inline bool readings_are_stale(const struct readings *readings, double now_s)
{
    return now_s - readings->fresh_s > SENSOR_STALE_S;
}
