/*
 * The energy counter moves in steps of about 100 ms. The meter notes when each step appears, and
 * the energy at any moment lies on the line between the two steps around it. That error does not
 * add up: energy that is wrongly given to one training step is taken from the next.
 */
#include "rank/meter.h"

#include <math.h>

#include "base/text.h"
#include "policy/energy/step.h"

#define CLEAR_FALL 0.97
#define SHORTEST_LAG_S 0.001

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
    struct gpu_sample sample;

    if (!driver_start(&meter->driver, &meter->error) ||
        !device_open(&meter->driver, meter->uuid, &meter->device, &meter->error) ||
        !device_describe(&meter->device, &meter->facts, &meter->error) ||
        !device_sample(&meter->device, SAMPLE_ENERGY, now_s, &sample, &meter->error))
        return false;
    energy_counter_init(&meter->counter, METER_PERIOD_S, now_s);
    energy_counter_add(&meter->counter, &sample);
    meter->integrated = sample.lacks_counter;
    meter->state = METER_RUNNING;
    return true;
}

static struct energy_total *tick_before_last(struct meter *meter, long back)
{
    return &meter->ticks[(meter->tick_count - 1 - back) % METER_TICKS];
}

static void add_tick(struct meter *meter, double at_s, double within_s)
{
    pthread_mutex_lock(&meter->mutex);
    meter->ticks[meter->tick_count++ % METER_TICKS] =
        (struct energy_total){at_s, meter->counter.total_j, meter->counter.gaps};
    meter->tick_within_s = within_s;
    pthread_mutex_unlock(&meter->mutex);
}

/* No plan can be checked without energy, so every fault but a gap stops the meter. */
static bool sample_energy(struct meter *meter, double now_s)
{
    double previous_s = meter->counter.latest.at_s;
    struct gpu_sample sample;

    if (!device_sample(&meter->device, SAMPLE_ENERGY, now_s, &sample, &meter->error))
        return false;
    if (sample.lacks_counter != meter->integrated)
        return fail(&meter->error, "the energy counter of %s has come or gone", meter->device.uuid);

    enum counter_state state = energy_counter_add(&meter->counter, &sample).state;
    if (state == COUNTER_STUCK)
        return fail(&meter->error, "the energy counter of %s has been stuck for %d s",
                    meter->device.uuid, SENSOR_STALE_S);
    if (state != COUNTER_UNCHANGED)
        add_tick(meter, state == COUNTER_ABSENT ? now_s : (previous_s + now_s) / 2,
                 now_s - previous_s);
    return true;
}

/*
 * Times one clear fall at a time, from its request until a reading shows it. Returns 0 until then.
 */
static double time_fall(struct meter *meter, double core_mhz, double now_s)
{
    int asked_mhz = meter->asked_mhz;
    double asked_s = meter->asked_s, lag_s = 0;

    if (!meter->falls_to_mhz && asked_s > meter->fall_asked_s && asked_mhz &&
        asked_mhz < CLEAR_FALL * meter->latest_mhz) {
        meter->falls_to_mhz = asked_mhz;
        meter->fall_asked_s = asked_s;
    }
    if (core_mhz <= meter->falls_to_mhz)
        lag_s = greater(now_s - meter->fall_asked_s - METER_PERIOD_S / 2, 0) + SHORTEST_LAG_S;
    if (lag_s > 0 || now_s - meter->fall_asked_s > LONGEST_SWITCH_S)
        meter->falls_to_mhz = 0;
    meter->latest_mhz = core_mhz;
    return lag_s;
}

/* The reasons are only recorded, so a driver that does not give them stops nothing. */
static bool sample_clock(struct meter *meter, double now_s)
{
    bool working = meter->working;
    struct gpu_sample sample;
    struct error error;

    if (!working && !meter->falls_to_mhz)
        return true;
    bool answered =
        device_sample(&meter->device, SAMPLE_CORE_CLOCK | SAMPLE_REASONS, now_s, &sample, &error);
    if (isnan(sample.core_mhz))
        return fail(&meter->error, "%s",
                    answered ? "the driver does not report the GPU's clock" : error.text);
    pthread_mutex_lock(&meter->mutex);
    meter->lag_s = greater(meter->lag_s, time_fall(meter, sample.core_mhz, now_s));
    if (working) {
        meter->mhz_sum += sample.core_mhz;
        meter->mhz_samples++;
        meter->reasons |= sample_reasons(&sample) & ~(unsigned)THROTTLE_IDLE;
    }
    pthread_mutex_unlock(&meter->mutex);
    return true;
}

void meter_poll(struct meter *meter, double now_s)
{
    if (meter->state == METER_FAILED)
        return;
    if (meter->state == METER_STARTING
            ? !start(meter, now_s)
            : !sample_energy(meter, now_s) || !sample_clock(meter, now_s))
        meter->state = METER_FAILED;
}

void meter_poll_energy(struct meter *meter, double now_s)
{
    if (meter->state == METER_RUNNING && !sample_energy(meter, now_s))
        meter->state = METER_FAILED;
}

struct counter_step meter_latest_step(struct meter *meter)
{
    pthread_mutex_lock(&meter->mutex);
    struct energy_total tick =
        meter->tick_count ? *tick_before_last(meter, 0) : (struct energy_total){0};
    struct counter_step step = {tick.at_s, meter->tick_within_s, tick.energy_j, tick.gaps};
    pthread_mutex_unlock(&meter->mutex);
    return step;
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

struct clock_summary meter_take_clock(struct meter *meter)
{
    pthread_mutex_lock(&meter->mutex);
    struct clock_summary summary = {meter->mhz_samples ? meter->mhz_sum / meter->mhz_samples : NAN,
                                    meter->reasons, meter->lag_s};
    meter->lag_s = meter->mhz_sum = meter->mhz_samples = 0;
    meter->reasons = 0;
    pthread_mutex_unlock(&meter->mutex);
    return summary;
}
