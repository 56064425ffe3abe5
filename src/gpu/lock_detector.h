/*
 * Finds a clock that somebody has locked, which NVML cannot report. An unlocked GPU runs its work
 * at its boost clock unless it gives a reason, so a lock shows as a highest clock that is below
 * that and that no reason explains.
 */
#pragma once

#include "gpu/device.h"

/* The longest that a clock may take to follow a call, or to rise as work begins. */
#define CLOCK_SETTLING_S 0.5

struct clock_reading {
    double at_s;
    int mhz[CLOCK_KINDS]; /* 0 if it could not be read */
    bool idle;
    bool throttled; /* by power, heat or the like; also if the driver does not say */
};

struct clock_reading device_read_clocks(const struct device *device, double now_s);

/* The least that a clock reaches under load, unless it is locked or throttled. */
int device_unlocked_mhz(const struct device *device, const struct gpu_facts *facts,
                        enum clock_kind kind);

/* Start with the first two fields. */
struct lock_detector {
    enum clock_kind kind;
    int unlocked_mhz;

    int highest_mhz;
    bool unexplained; /* the clock was at its highest without being throttled */
    bool loaded;
    double loaded_s, latest_s; /* of the first reading under load, and of the latest */
};

/* Takes readings in order, and skips one that it has had. */
void lock_detector_add(struct lock_detector *detector, const struct clock_reading *reading);

enum lock_verdict { LOCK_ABSENT, LOCK_UNDECIDED, LOCK_FOUND };

enum lock_verdict lock_detector_verdict(const struct lock_detector *detector);

/* Whether no later reading can change the verdict. */
static inline bool lock_detector_is_done(const struct lock_detector *detector)
{
    return detector->loaded && detector->highest_mhz >= detector->unlocked_mhz;
}
