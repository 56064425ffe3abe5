/*
 * Reads one GPU into power.csv. The driver can stall, so each sensor gets a thread of its own,
 * and others see only the sensor's status. It makes no call that changes a GPU.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/counter_check.h"
#include "base/names.h"
#include "base/stats.h"
#include "gpu/activity_meter.h"
#include "gpu/energy_counter.h"
#include "policy/gpu_settings.h"
#include "session/run_folder.h"

#define LEAST_INTERVAL_S 0.01

enum { HELD_ROWS_MAX = 512 };

/* What a run's sensors share. */
struct sensor_group {
    FILE *file;
    double epoch_s;            /* to add to a time, for one that counts from 1970 */
    double poll_s, interval_s; /* between polls, and between rows, which is no less */
    bool reads_ranges;         /* of clocks and limits */
    double opened_s;

    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t stopped;
    bool stopping;
    struct names boards; /* that have a sensor */
};

enum sensor_state {
    SENSOR_STARTING,
    SENSOR_RUNNING,
    SENSOR_FAILED, /* to open its GPU */
    SENSOR_SPARE,  /* another has the same board */
};

/* A GPU may run below its lock, but never this far above it. */
#define ABOVE_LOCK 1.03
#define LOCK_IGNORED                                                                \
    "the driver accepts a clock lock and ignores it, as in some virtual machines: " \
    "%s ran at %.0f MHz under a lock at %d MHz"

struct sensor_status {
    enum sensor_state state;
    char uuid[GPU_TEXT_SIZE], model[GPU_TEXT_SIZE];
    const char *architecture;   /* as `device_architecture` gives it */
    struct setting_range range; /* if the group reads those */
    double read_s, power_w;
    double core_mhz, reasons, limit_w; /* as in a sample; the limit is read only now and then */
    double fresh_s;                    /* when its readings last moved */
    bool capped;                       /* at its power limit, or the driver does not say */
    double busy_mhz; /* its core clock; NAN while it is idle, since a lock may wait for work */
    double used_j;   /* only to be subtracted from a figure with the same `gaps` */
    double used_s;   /* the time up to which that is counted */
    long gaps;
    bool was_idle;                /* at some poll, or the driver does not say */
    bool woke;                    /* it has worked since then, or the driver does not say */
    double counter_ratio;         /* as `counter_check_ratio` gives it */
    struct gpu_activity activity; /* so far; all 0 where it cannot be read */
    bool finished;
    struct error trouble; /* the first; empty until there is one */
};

struct sensor {
    struct sensor_group *group;
    char name[GPU_TEXT_SIZE];    /* as in a GPU list */
    _Atomic(const char *) phase; /* a cell that outlives the sensor, or NULL */

    struct driver driver;
    struct device device;
    struct sensor_status own;
    struct energy_counter counter;
    struct counter_check counter_check;
    struct activity_meter meter;
    bool has_meter;
    double opened_s, power_changed_s, limit_due_s;
    bool counting; /* the latest poll had a count */

    struct power_row held[HELD_ROWS_MAX]; /* until the counter shows that it is alive */
    int held_count;
    struct power_row released; /* the latest */
    struct power_row kept;     /* the latest that thinning has kept, which is yet to be written */
    struct tally kept_power_w; /* of that row and those after it */

    pthread_mutex_t mutex;
    struct sensor_status published; /* under the mutex */
};

/* `sensor` must be zeroed. */
void sensor_init(struct sensor *sensor, struct sensor_group *group, const char *name, double now_s);

/* Opens the GPU. Returns whether there is anything to poll. */
bool sensor_start(struct sensor *sensor);
void sensor_poll(struct sensor *sensor, double now_s);

/* Writes the rows that it has held back. */
void sensor_finish(struct sensor *sensor);

struct sensor_status sensor_status(struct sensor *sensor);
