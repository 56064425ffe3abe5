/*
 * Bounds how fast a job's power falls. The session decides how much of each GPU a filler load is to
 * use, and the ranks run it. They share a table in memory, in which nothing is locked.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "policy/ramp/swing_meter.h"

enum { FILLER_TABLE_VERSION = 1 };

#define FILLER_TABLE_SUFFIX ".filler" /* after the path of the session's socket */
#define FILLER_YIELDS_S 0.04          /* after each of the job's marks */
#define FILLER_LIFE_S 0.5             /* of a share that is not posted again */

/* A rank's trouble that starts so ends nothing but its filler. */
#define FILLER_STOPPED "the filler has stopped, so power may fall faster than the ramp: "

/* The session writes the first two fields, and the GPU's rank the third. */
struct filler_row {
    _Atomic uint64_t gpu;    /* as `pause_table_key` gives it */
    _Atomic double share;    /* of its multiprocessors */
    _Atomic double worked_s; /* when it last passed one of the job's marks */
};

struct filler_table {
    int version;
    _Atomic double posted_s;       /* by the session */
    _Atomic double longest_fall_s; /* from the GPUs' highest limits, by the session too */
    _Atomic double ran_s;          /* when any rank's filler last ended a kernel */
    struct filler_row rows[LIMITED_GPUS_MAX]; /* in the order of the readings */
};

/* Start with a zeroed one, and give it a table. */
struct filler_control {
    struct filler_table *table;
    double filler_w; /* what the filler is estimated to draw now */
    double burned_j;

    double job_w;    /* what one GPU is taken to draw without it */
    double enough_s; /* when the total was last at the floor or above */
    struct filled_reading {
        double at_s, share;       /* that its filler then had */
    } readings[LIMITED_GPUS_MAX]; /* each GPU's latest */
};

/*
 * Call whenever `meter` has taken readings. A GPU may draw `top_w`, and no swing down may be above
 * `swing_w`.
 */
void filler_control_decide(struct filler_control *control, const struct swing_meter *meter,
                           const struct gpu_readings *readings, double top_w, double swing_w);
