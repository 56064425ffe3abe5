/*
 * The energy counter moves in steps of about 100 ms. The meter notes when each step appears, and
 * the energy at any moment lies on the line between the two steps around it. That error does not
 * add up: what one training step is overcharged, the next is undercharged.
 */
#include "rank/meter.h"

#include <math.h>

#include "base/text.h"

void meter_init(struct meter *meter, const char *uuid)
{
    *meter = (struct meter){.mutex = PTHREAD_MUTEX_INITIALIZER};
    if (uuid) {
        TEXT_COPY(meter->uuid, uuid);
        return;
    }
    error_set(&meter->error, false, "the job is not running on an NVIDIA GPU");
    meter->state = METER_FAILED;
}

static bool start(struct meter *meter, double now_s)
{
    if (!nvml_start(&meter->nvml, &meter->error) ||
        !device_open(&meter->nvml, meter->uuid, &meter->device, &meter->error) ||
        !device_describe(&meter->device, &meter->facts, &meter->error) ||
        !device_read_energy(&meter->device, &meter->reading, &meter->error))
        return false;
    meter->integrated = isnan(meter->reading.energy_j);
    meter->read_s = now_s;
    meter->still_s = NAN;
    meter->state = METER_RUNNING;
    return true;
}

static struct energy_total *tick_before_last(struct meter *meter, long back)
{
    return &meter->ticks[(meter->tick_count - 1 - back) % METER_TICKS];
}

/* A counter that has been reset or has jumped leaves a gap, and never a spike. */
static void add_tick(struct meter *meter, double at_s, double added_j)
{
    struct energy_total tick = {.at_s = at_s};

    pthread_mutex_lock(&meter->mutex);
    if (meter->tick_count) {
        const struct energy_total *last = tick_before_last(meter, 0);
        bool sound = counter_is_sound(added_j, at_s - last->at_s);
        tick.energy_j = last->energy_j + (sound ? added_j : 0);
        tick.gaps = last->gaps + !sound;
    }
    meter->ticks[meter->tick_count++ % METER_TICKS] = tick;
    pthread_mutex_unlock(&meter->mutex);
}

static bool sample_energy(struct meter *meter, double now_s)
{
    struct reading last = meter->reading, *reading = &meter->reading;

    if (!device_read_energy(&meter->device, reading, &meter->error))
        return false;
    if (isnan(reading->energy_j) != meter->integrated)
        return fail(&meter->error, "the energy counter of %s has come or gone", meter->device.uuid);

    if (meter->integrated)
        add_tick(meter, now_s, last.power_w * (now_s - meter->read_s));
    else if (reading->energy_j != last.energy_j)
        add_tick(meter, (meter->read_s + now_s) / 2, reading->energy_j - last.energy_j);
    meter->read_s = now_s;
    /* Power can rightly stay the same for long, but a live counter cannot. */
    return meter->integrated ||
           !counter_is_dead(&meter->still_s, reading->energy_j != last.energy_j, now_s) ||
           fail(&meter->error, "the energy counter of %s has been stuck for %d s",
                meter->device.uuid, SENSOR_STALE_S);
}

static bool sample_clock(struct meter *meter)
{
    unsigned reasons;
    int core_mhz;

    if (!meter->working)
        return true;
    if (!device_read_clock(&meter->device, &core_mhz, &reasons, &meter->error))
        return false;
    pthread_mutex_lock(&meter->mutex);
    meter->mhz_sum += core_mhz;
    meter->mhz_samples++;
    meter->reasons |= reasons & ~(unsigned)nvmlClocksEventReasonGpuIdle;
    pthread_mutex_unlock(&meter->mutex);
    return true;
}

void meter_poll(struct meter *meter, double now_s)
{
    if (meter->state == METER_FAILED)
        return;
    if (meter->state == METER_STARTING ? !start(meter, now_s)
                                       : !sample_energy(meter, now_s) || !sample_clock(meter))
        meter->state = METER_FAILED;
}

static void interpolate(struct meter *meter, struct energy_total *total)
{
    for (long back = 1; back < meter->tick_count && back < METER_TICKS; back++) {
        const struct energy_total *from = tick_before_last(meter, back);
        const struct energy_total *to = tick_before_last(meter, back - 1);

        if (from->at_s > total->at_s)
            continue;
        double share = (total->at_s - from->at_s) / (to->at_s - from->at_s);
        if (from->gaps == to->gaps)
            total->energy_j = from->energy_j + share * (to->energy_j - from->energy_j);
        total->gaps = to->gaps;
        return;
    }
}

bool meter_total(struct meter *meter, struct energy_total *total)
{
    total->energy_j = NAN;
    pthread_mutex_lock(&meter->mutex);
    bool known = meter->tick_count && tick_before_last(meter, 0)->at_s > total->at_s;
    if (known)
        interpolate(meter, total);
    pthread_mutex_unlock(&meter->mutex);
    return known || meter->state == METER_FAILED;
}

double meter_take_clock(struct meter *meter, unsigned *reasons)
{
    pthread_mutex_lock(&meter->mutex);
    double core_mhz = meter->mhz_samples ? meter->mhz_sum / meter->mhz_samples : NAN;
    *reasons = meter->reasons;
    meter->mhz_sum = meter->mhz_samples = 0;
    meter->reasons = 0;
    pthread_mutex_unlock(&meter->mutex);
    return core_mhz;
}
