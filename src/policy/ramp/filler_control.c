/*
 * The floor is the least steady power at which no window that has begun swings down by too much.
 * The filler's share is the one that it had when the GPUs were read, plus what the total lacks of
 * that floor. So it only adds to whatever the job still draws, as in a light evaluation.
 *
 * Readings are of single moments, and a low one may be of an optimizer's step. So the filler starts
 * only once they have stayed low, unless they are so low that waiting could break the ramp.
 */
#include "policy/ramp/filler_control.h"

#include <math.h>

#include "base/stats.h"

#define FALL_AIM 0.7        /* of the swing that is allowed, since the filler starts late */
#define LEAST_AHEAD_S 0.2   /* in which a window can still be changed */
#define READING_LIFE_S 0.13 /* until all GPUs have a newer one */
#define WAITING_COSTS_S 0.8 /* of a dip's power, at worst, if the filler waits for those */
#define MOST_DRAW 1.15      /* of its share of the limit, since a partly used GPU clocks higher */

static double find_floor_w(const struct swing_meter *meter, double now_s, double swing_w)
{
    double pending_j = meter->power_w * (now_s - meter->known_s), floor_w = 0;

    for (int step = 0;; step++) {
        double from_s = meter->known_s - step * SWING_STEP_S;
        double ahead_s = from_s + meter->window_s - now_s;

        if (ahead_s < LEAST_AHEAD_S)
            return floor_w;
        floor_w =
            greater(floor_w, (swing_meter_left_j(meter, from_s, -swing_w) - pending_j) / ahead_s);
    }
}

/*
 * The GPUs are read at different times. The lowest was read after the dip and before the filler. A
 * GPU may still be at work while others wait for it, so the filler counts for its share at most.
 */
static void estimate_power(struct filler_control *control, const struct gpu_readings *readings,
                           double power_w, double top_w)
{
    const struct filler_table *table = control->table;
    double now_s = readings->now_s, most_w = 0;

    control->burned_j += control->filler_w * lesser(now_s - table->posted_s, FILLER_LIFE_S);
    if (table->ran_s < now_s - READING_LIFE_S)
        control->job_w = INFINITY;
    for (int gpu = 0; gpu < readings->count; gpu++) {
        control->job_w = fmin(control->job_w, readings->gpus[gpu].power_w);
        most_w += control->readings[gpu].share * MOST_DRAW * top_w;
    }
    control->filler_w = table->ran_s >= table->posted_s
                            ? fmin(fmax(power_w - readings->count * control->job_w, 0), most_w)
                            : 0;
}

/* Once the job is at work again, all that a GPU draws is taken to be the job's. */
static bool is_at_work(const struct filler_control *control, int gpu)
{
    return control->readings[gpu].at_s < control->table->rows[gpu].worked_s + FILLER_YIELDS_S;
}

/* Returns the mean share that the other GPUs had when they were read. */
static double take_readings(struct filler_control *control, const struct gpu_readings *readings)
{
    struct tally shares = {0};

    for (int gpu = 0; gpu < readings->count; gpu++) {
        struct filled_reading *latest = &control->readings[gpu];
        double at_s = readings->gpus[gpu].used_s;

        if (at_s > latest->at_s)
            *latest = (struct filled_reading){at_s, control->table->rows[gpu].share};
        if (!is_at_work(control, gpu))
            tally_add(&shares, latest->share);
    }
    return shares.mean;
}

void filler_control_decide(struct filler_control *control, const struct swing_meter *meter,
                           const struct gpu_readings *readings, double top_w, double swing_w)
{
    struct filler_table *table = control->table;
    double now_s = readings->now_s, share = take_readings(control, readings), change = -1;

    if (!isnan(meter->power_w)) {
        double lacking_w = find_floor_w(meter, now_s, FALL_AIM * swing_w) - meter->power_w;
        double dip_w = swing_meter_mean_w(meter, meter->window_s) - meter->power_w;

        if (lacking_w <= 0)
            control->enough_s = now_s;
        if (share > 0 || now_s - control->enough_s > READING_LIFE_S ||
            dip_w * WAITING_COSTS_S > swing_w * meter->window_s)
            change = lacking_w / greater(readings->count * top_w - meter->idle_w, 1);
    }
    for (int gpu = 0; gpu < readings->count; gpu++)
        table->rows[gpu].share = clamp(change + (is_at_work(control, gpu) ? 0 : share), 0, 1);
    estimate_power(control, readings, meter->power_w, top_w);
    table->longest_fall_s = meter->window_s * (readings->count * top_w / (FALL_AIM * swing_w) + 2);
    table->posted_s = now_s;
}
