#include "gpu/lock_detector.h"

#include "gpu/sensors.h"

enum { TOLERANCE_MHZ = 10 }; /* nvml.h allows "a few", and listed clocks are 15 apart */

/* Of the top listed clock. Graphics cards boost to 80% or 90% of it, and do not say how far. */
#define LEAST_BOOST 0.75

/* Likewise. Under CUDA, those cards also run their memory a few percent below the top. */
#define LEAST_MEMORY 0.9

/* The reasons are read on both sides of the clocks, since they may change in between. */
struct clock_reading device_read_clocks(const struct device *device, double now_s)
{
    /* Application clocks are an operator's setting too, and no fault of the GPU. */
    const unsigned benign = THROTTLE_IDLE | nvmlClocksEventReasonApplicationsClocksSetting;
    struct gpu_sample before, sample;
    struct error unused;

    device_sample(device, SAMPLE_REASONS, now_s, &before, &unused);
    device_sample(device, SAMPLE_CORE_CLOCK | SAMPLE_MEMORY_CLOCK | SAMPLE_REASONS, now_s, &sample,
                  &unused);
    unsigned reasons = sample_reasons(&before) | sample_reasons(&sample);
    return (struct clock_reading){
        .at_s = now_s,
        .mhz = {(int)fmax(sample.core_mhz, 0), (int)fmax(sample.memory_mhz, 0)},
        .idle = reasons & THROTTLE_IDLE,
        .throttled = reasons & ~benign || isnan(before.reasons + sample.reasons),
    };
}

int device_unlocked_mhz(const struct device *device, const struct gpu_facts *facts,
                        enum clock_kind kind)
{
    unsigned boost_mhz = 0;

    if (kind == MEMORY_CLOCK)
        return (int)(LEAST_MEMORY * facts->memory_mhz[0]);
    if (NVML_TRY(device->nvml, nvmlDeviceGetMaxCustomerBoostClock, device->handle,
                 NVML_CLOCK_GRAPHICS, &boost_mhz) != NVML_SUCCESS ||
        !boost_mhz)
        return (int)(LEAST_BOOST * facts->core_mhz[0]);
    return min_int((int)boost_mhz, facts->core_mhz[0]) - TOLERANCE_MHZ;
}

/*
 * A job may lock a clock as it starts, so what came before its work is forgotten. Only if that work
 * is throttled does the last idle reading count, since it may be the one that shows the lock.
 */
void lock_detector_add(struct lock_detector *detector, const struct clock_reading *reading)
{
    int mhz = reading->mhz[detector->kind];
    bool explained = !mhz || (reading->throttled && detector->kind == CORE_CLOCK);

    if (reading->at_s <= detector->latest_s)
        return;
    detector->latest_s = reading->at_s;
    if (mhz > detector->highest_mhz || (!detector->loaded && !explained)) {
        detector->highest_mhz = mhz;
        detector->unexplained = false;
    }
    detector->unexplained |= mhz == detector->highest_mhz && !explained;
    if (!detector->loaded)
        detector->loaded_s = reading->at_s;
    detector->loaded |= !reading->idle;
}

/* An idle GPU lowers its own clock, and the last lease's lock may not have lifted yet. */
enum lock_verdict lock_detector_verdict(const struct lock_detector *detector)
{
    if (detector->highest_mhz >= detector->unlocked_mhz ||
        (detector->loaded && !detector->unexplained))
        return LOCK_ABSENT;
    return detector->latest_s - detector->loaded_s < CLOCK_SETTLING_S ? LOCK_UNDECIDED : LOCK_FOUND;
}
