/*
 * A query's answer does not say when its reading was taken, and an exporter that has hung repeats
 * its last one. So a reading is new only if it differs from the one before, and all that is known
 * is that it was taken within the last `age_s`. It is judged once the nodes have reported that
 * time.
 *
 * Subtracting what the GPUs draw now would take each cut of their limits for a rise in the other
 * load, and cut again. Instead, the most and the least that they drew in that time give a lower and
 * an upper bound. The lowest recent upper bound says how much power is free, and only a recent
 * lower bound can keep the count above the stated load.
 */
#include "site/site_meter.h"

#include <math.h>
#include <string.h>

enum { LAG_PERIODS = 3 }; /* the one under way, and a whole lag before it */

#define LEAST_OTHER 0.1  /* of the stated load; a reading that leaves less is absurd */
#define MOST_READING 1.5 /* times the most that the limit or its loads account for */
#define CUT_S 1
#define NEW_PARTS_S 600 /* twice as long as Prometheus keeps a series that has been replaced */

static void begin_period(struct site_meter *meter, double now_s)
{
    memmove(meter->periods + 1, meter->periods, (METER_PERIODS - 1) * sizeof *meter->periods);
    meter->periods[0] = (struct meter_period){
        .least_drawn_w = INFINITY, .most_other_w = INFINITY, .most_busy_w = INFINITY};
    meter->period_s = now_s;
}

/* After a time without updates, as at the start, the GPUs may have drawn anything. */
static void forget_periods(struct site_meter *meter)
{
    for (int i = 0; i < METER_PERIODS; i++)
        meter->periods[i] = (struct meter_period){
            .most_other_w = INFINITY, .most_busy_w = INFINITY, .most_wanted_w = meter->counted_w};
}

static void note_load(struct meter_period *period, struct limit_load load)
{
    period->least_drawn_w = lesser(period->least_drawn_w, load.drawn_w);
    period->most_drawn_w = greater(period->most_drawn_w, load.drawn_w + load.unread_w);
    period->most_idle_w = greater(period->most_idle_w, load.idle_w);
}

static struct meter_period join_periods(const struct meter_period *periods, int count)
{
    struct meter_period all = periods[0];

    for (const struct meter_period *it = periods + 1; it < periods + count; it++) {
        all.least_drawn_w = lesser(all.least_drawn_w, it->least_drawn_w);
        all.most_drawn_w = greater(all.most_drawn_w, it->most_drawn_w);
        all.most_idle_w = greater(all.most_idle_w, it->most_idle_w);
        all.least_other_w = greater(all.least_other_w, it->least_other_w);
        all.most_other_w = lesser(all.most_other_w, it->most_other_w);
        all.most_busy_w = lesser(all.most_busy_w, it->most_busy_w);
        all.most_wanted_w = greater(all.most_wanted_w, it->most_wanted_w);
    }
    return all;
}

/* What was concluded from another number of parts does not hold. */
static void expect_parts(struct site_meter *meter, int parts, double now_s)
{
    meter->parts = parts;
    meter->sound_w = meter->waiting_s = 0;
    meter->waiting_w = NAN;
    meter->sound_s = now_s;
    meter->health = METER_UNPROVEN;
}

/* The first reading may be of any age, so it only shows whether the next is new. */
static enum meter_health judge_reading(struct site_meter *meter, struct limit_load load,
                                       double now_s)
{
    struct meter_period lag = join_periods(meter->periods, LAG_PERIODS);
    double power_w = meter->waiting_w, last_w = meter->sound_w;

    if (power_w == last_w && last_w > 0)
        return METER_STALE;
    if (power_w <= lag.least_drawn_w + LEAST_OTHER * load.stated_w)
        return METER_TOO_LOW;
    if (power_w > MOST_READING * greater(load.limit_w, lag.most_drawn_w + load.stated_w))
        return METER_TOO_HIGH;
    meter->sound_w = power_w;
    meter->sound_s = now_s;
    if (last_w == 0)
        return METER_UNPROVEN;

    struct meter_period *period = meter->periods;
    double most_w = power_w - lag.least_drawn_w;

    meter->least_other_w = power_w - lag.most_drawn_w;
    period->least_other_w = greater(period->least_other_w, meter->least_other_w);
    period->most_other_w = lesser(period->most_other_w, most_w);
    period->most_busy_w = lesser(period->most_busy_w, most_w + lag.most_idle_w);
    return METER_SOUND;
}

/* Parts that appear may be counted twice, so they are accepted only once they have lasted. */
static void count_parts(struct site_meter *meter, double now_s)
{
    int seen = meter->latest.parts;

    if (meter->inherited.parts && meter->inherited.parts != meter->parts)
        expect_parts(meter, meter->inherited.parts, now_s);
    if (seen <= meter->parts)
        meter->no_more_s = now_s;
    else if (!meter->parts || now_s - meter->no_more_s > NEW_PARTS_S)
        expect_parts(meter, seen, now_s);
}

static void take_readings(struct site_meter *meter, struct limit_load load, double now_s)
{
    double power_w = fmax(meter->latest.power_w, 0);

    count_parts(meter, now_s);
    if (meter->latest.parts != meter->parts) {
        meter->health = meter->latest.parts < meter->parts ? METER_FEWER_PARTS : METER_MORE_PARTS;
        meter->waiting_s = 0;
    } else if (meter->waiting_s == 0 && meter->latest.parts && power_w != meter->waiting_w) {
        meter->waiting_w = power_w;
        meter->waiting_s = now_s;
    } else if (meter->waiting_s > 0 && now_s - meter->waiting_s >= REPORT_DELAY_S) {
        meter->health = judge_reading(meter, load, now_s);
        meter->waiting_s = 0;
    }
}

/*
 * An idle GPU's node draws little, and the rest of its stated load returns as soon as a job starts,
 * long before a meter shows it. So that much is never freed.
 */
static double find_wanted_w(struct site_meter *meter, struct meter_terms terms, double stated_w)
{
    struct meter_period all = join_periods(meter->periods, METER_PERIODS);
    double least_w = meter->least_other_w, scale = 1 + terms.margin;

    meter->other_w =
        greater(least_w, lesser(all.most_other_w, greater(stated_w, all.least_other_w)));

    double unsure_w = lesser(scale * meter->other_w, greater(stated_w, scale * all.least_other_w));
    double busy_w = lesser(scale * all.most_busy_w, stated_w);
    return greater(scale * least_w, greater(unsure_w, busy_w));
}

/*
 * When the load is only assumed to have risen, as after a fault, the GPUs are cut to make room. To
 * add it to their readings from before that cut would report power that was never drawn.
 */
static void update_reported(struct site_meter *meter, double now_s)
{
    if (meter->other_w <= meter->reported_w || meter->reported_w == 0 ||
        now_s - meter->reported_s > REPORT_DELAY_S + CUT_S) {
        meter->reported_w = meter->other_w;
        meter->reported_s = now_s;
    }
    if (meter->health == METER_SOUND)
        meter->reported_w = greater(meter->reported_w, meter->least_other_w);
}

void site_meter_update(struct site_meter *meter, struct meter_terms terms, struct limit_load load,
                       double now_s)
{
    double lag_s = meter_lag_s(terms);

    if (meter->period_s == 0 || now_s - meter->period_s > lag_s)
        forget_periods(meter);
    if (meter->period_s == 0 || now_s - meter->period_s >= lag_s / 2)
        begin_period(meter, now_s);
    note_load(meter->periods, load);
    take_readings(meter, load, now_s);
    if ((meter->health == METER_SOUND || meter->health == METER_UNPROVEN) &&
        now_s - meter->sound_s > lag_s)
        meter->health = METER_STALE;

    double wanted_w = greater(load.stated_w, meter->counted_w);
    if (meter->health == METER_SOUND)
        wanted_w = find_wanted_w(meter, terms, load.stated_w);
    else
        meter->other_w = greater(load.stated_w, meter->other_w);
    if (meter->inherited.excess_w > 0)
        wanted_w = greater(wanted_w, load.stated_w + meter->inherited.excess_w);
    meter->inherited = (struct meter_record){0};
    meter->periods->most_wanted_w = greater(meter->periods->most_wanted_w, wanted_w);
    meter->counted_w = join_periods(meter->periods, METER_PERIODS).most_wanted_w;
    update_reported(meter, now_s);
}
