#include "policy/ramp/swing_meter.h"

#include <math.h>

#define SPARE_S 1 /* of history, beyond two windows */

static double used_until_j(const struct swing_meter *meter, double at_s)
{
    const struct power_history *history = &meter->history;

    return at_s < meter->known_s
               ? power_history_used_j(history, history->now_s - (meter->known_s - at_s))
               : history->used_j;
}

double swing_meter_used_j(const struct swing_meter *meter, double from_s, double until_s)
{
    return used_until_j(meter, until_s) - used_until_j(meter, from_s);
}

double swing_meter_left_j(const struct swing_meter *meter, double from_s, double swing_w)
{
    return swing_meter_used_j(meter, from_s - meter->window_s, from_s) + swing_w * meter->window_s -
           swing_meter_used_j(meter, from_s, INFINITY);
}

static void advance(struct swing_meter *meter, double to_s, double power_w)
{
    power_history_add(&meter->history, to_s - meter->known_s, power_w);
    meter->known_s = to_s;
    if (to_s - 2 * meter->window_s < meter->unread_until_s)
        return;

    double swing_w = -swing_meter_left_j(meter, to_s - meter->window_s, 0) / meter->window_s;
    meter->rise_w = greater(meter->rise_w, swing_w);
    meter->fall_w = greater(meter->fall_w, -swing_w);
}

/* Returns false if some of its energy is lost. */
static bool take_count(struct counted *gpu, const struct gpu_reading *reading)
{
    bool continues = reading->gaps == gpu->gaps && gpu->latest.at_s > 0;

    if (reading->used_s > gpu->latest.at_s || !continues) {
        gpu->mean_w = continues ? (reading->used_j - gpu->latest.used_j) /
                                      (reading->used_s - gpu->latest.at_s)
                                : fmax(reading->power_w, 0);
        gpu->latest = (struct energy_point){reading->used_s, reading->used_j};
    }
    gpu->gaps = reading->gaps;
    return continues;
}

void swing_meter_set_window(struct swing_meter *meter, double window_s)
{
    meter->window_s = window_s;
    meter->history.window_s = 2 * window_s + SPARE_S;
}

/* The GPUs are taken to have drawn their first reading for as long as any window looks back. */
static void begin(struct swing_meter *meter, double at_s)
{
    swing_meter_set_window(meter, meter->window_s);
    power_history_add(&meter->history, meter->history.window_s, meter->power_w);
    meter->idle_w = meter->power_w;
    meter->known_s = at_s;
    meter->unread_until_s = -INFINITY;
}

/* Counts that are far apart hide the swings between them, unless the GPUs were idle throughout. */
static bool hides_swings(const struct swing_meter *meter, double seconds, double used_j)
{
    return seconds > STALE_COUNT_S && used_j > meter->idle_w * (seconds + SWING_STEP_S);
}

void swing_meter_add(struct swing_meter *meter, const struct gpu_readings *readings)
{
    double counted_s = readings->now_s, used_j = 0, power_w = 0;
    bool continues = true;

    for (int gpu = 0; gpu < readings->count; gpu++) {
        continues &= take_count(&meter->gpus[gpu], &readings->gpus[gpu]);
        counted_s = lesser(counted_s, readings->gpus[gpu].used_s);
        power_w += readings->gpus[gpu].power_w;
    }
    for (const struct counted *gpu = meter->gpus; gpu < meter->gpus + readings->count; gpu++)
        used_j += gpu->latest.used_j - gpu->mean_w * (gpu->latest.at_s - counted_s);

    bool is_read = power_w > 0 && counted_s > 0 && readings->now_s - counted_s < STALE_COUNT_S;
    bool was_read = meter->power_w > 0;
    double until_s = is_read ? counted_s : readings->now_s, seconds = until_s - meter->known_s;

    meter->power_w = is_read ? power_w : NAN;
    if (meter->idle_w == 0 && is_read) {
        begin(meter, counted_s);
    } else if (meter->idle_w == 0 || seconds <= 0) {
        meter->known_j = continues && was_read ? meter->known_j : NAN;
        return;
    } else if (is_read && was_read && continues && !isnan(meter->known_j) &&
               !hides_swings(meter, seconds, used_j - meter->known_j)) {
        advance(meter, until_s, (used_j - meter->known_j) / seconds);
        meter->read_s += seconds;
    } else {
        meter->unread_until_s = until_s;
        advance(meter, until_s, meter->idle_w);
        meter->unread_s += seconds;
    }
    meter->idle_w = fmin(meter->idle_w, meter->power_w);
    meter->known_j = used_j;
}

void swing_meter_finish(struct swing_meter *meter)
{
    for (double until_s = meter->known_s + meter->window_s;
         meter->idle_w > 0 && meter->known_s < until_s;)
        advance(meter, meter->known_s + SWING_STEP_S, meter->idle_w);
}
