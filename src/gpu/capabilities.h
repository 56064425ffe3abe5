/* Finds out what GPUs and their sensors can do, without changing anything. */
#pragma once

#include "gpu/sensors.h"
#include "gpu/visible_gpus.h"

struct capabilities {
    char name[GPU_TEXT_SIZE]; /* as in the list of visible GPUs */
    struct error fault;       /* why it cannot be read at all; empty if it can */
    char driver[GPU_TEXT_SIZE];
    int api_version; /* the driver's, such as 12040; or 0 */
    int index;       /* as nvidia-smi numbers it, or -1 */
    struct gpu_facts facts;
    struct error no_control_reason; /* why its clocks cannot be changed; empty if they can */
    int processes;
    struct error doubt; /* why those could not be counted; empty if they were */

    double power_w;       /* NAN without a sensor */
    bool instant;         /* power is not a mean over a second */
    bool counts;          /* it has an energy counter */
    double period_s;      /* between the counter's steps; NAN if it has none, or it made too few */
    double counter_ratio; /* as `counter_check_ratio` gives it */
    unsigned reasons;
    double floor_w; /* that power smoothing holds it above; 0 if that is off, and NAN if unknown */
};

/* Inspects all the GPUs at once. One that takes over `timeout_s` gets a fault. */
bool capabilities_take(const struct visible_gpus *gpus, double timeout_s,
                       struct capabilities *capabilities, struct error *error);

/* Whether an earlier GPU in the list is the same board, as it is for several MIG slices. */
bool capabilities_is_repeat(const struct capabilities *capabilities, int at);

/* Counts those that are using a GPU, apart from the system's display server. */
bool count_processes(const struct device *device, int *count, struct error *error);
