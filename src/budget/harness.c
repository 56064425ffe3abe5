#include "budget/harness.h"

#include <math.h>
#include <string.h>

#include "formats/turn_file.h"

#define SETTLE_S 0.15
#define FRESH_ENOUGH_S 0.5

static void clear_stint(struct stint *stint)
{
    memset(stint, 0, offsetof(struct stint, power_w));
}

static void add_reading(struct stint *stint, double power_w)
{
    stint->spoiled |= isnan(power_w);
    stint->stride = max_int(stint->stride, 1);
    if (stint->readings == STINT_READINGS) {
        stint->readings /= 2;
        stint->stride *= 2;
        for (int i = 0; i < stint->readings; i++)
            stint->power_w[i] = stint->power_w[i + i];
    }
    if (stint->offered++ % stint->stride == 0)
        stint->power_w[stint->readings++] = power_w;
}

struct power_sample harness_read(struct harness *harness, double now_s)
{
    struct reins reins = harness->reins;
    struct power_sample sample = {
        .total = recorder_read_total(harness->recorder, now_s),
        .seconds = harness->read_s > 0 ? now_s - harness->read_s : HARNESS_PERIOD_S,
    };
    bool lowered = reins.limit_w && reins.limit_w < yoke_leeway(&harness->yoke).found_limit_w;

    sample.throttled = reins.core_mhz || (lowered && sample.total.capped);
    harness->read_s = now_s;
    harness->fresh = !isnan(sample.total.power_w) && sample.total.age_s < FRESH_ENOUGH_S;
    harness->stint.throttled |= sample.throttled;
    add_reading(&harness->stint, sample.total.power_w);
    return sample;
}

void harness_pull(struct harness *harness, double now_s)
{
    struct yoke *yoke = &harness->yoke;
    struct error error;

    if (!yoke_poll(yoke, harness->reins, now_s, &error))
        recorder_warn(harness->recorder, "clocks and power limits are left alone", error.text);
    if (yoke->count == 0)
        harness->reins = (struct reins){0};
    for (const struct lessee *lessee = yoke->lessees; lessee < yoke->lessees + yoke->count;
         lessee++) {
        if (*lessee->limit_trouble.text)
            recorder_warn(harness->recorder, "a power limit cannot be changed",
                          lessee->limit_trouble.text);
        if (lessee->away) {
            harness->stint.spoiled = true;
            recorder_warn(harness->recorder,
                          "clocks and power limits are left alone until there is a new lease",
                          lessee->absence.text);
        }
    }
}

static bool add_lap(struct harness *harness, bool ended, struct leg leg)
{
    bool counts = ended && harness->laps.ended_s - leg.seconds >= harness->settled_s;

    if (counts)
        leg_add(&harness->stint.leg, leg);
    else
        clear_stint(&harness->stint);
    return counts;
}

bool harness_hear(struct harness *harness, const struct event *event, struct leg *leg)
{
    struct recorder *recorder = harness->recorder;
    struct laps *laps = &harness->laps;
    int before = laps->era;
    bool ended = laps_hear(laps, event, event->time_s - recorder->rig.epoch_s,
                           recorder_read_milestone(recorder), leg);

    return (ended || laps->era != before) && add_lap(harness, ended, *leg);
}

/* A job that has restarted counts from 1 again. */
bool harness_open_batch(struct harness *harness, const struct batch_call *call)
{
    if (call->number <= harness->batch && (call->number > 1 || harness->batch == 1))
        return false;
    harness->batch = call->number;
    return true;
}

bool harness_hear_batch(struct harness *harness, struct leg *leg)
{
    bool ended = laps_hear_batch(&harness->laps, recorder_read_milestone(harness->recorder), leg);

    return add_lap(harness, ended, *leg);
}

struct batch_shape harness_offer(struct harness *harness, const struct batch_call *call)
{
    if (!call->served || harness->knows_server)
        return call->own;
    recorder_warn(harness->recorder, "batches are not steered",
                  "a server generates them, and its power is unknown until its GPUs are named "
                  "(add --gpus 2,3 with the numbers that nvidia-smi shows)");
    return (struct batch_shape){0};
}

/* A batch waits for its settings, so nothing of it has run under the old ones. */
void harness_restart(struct harness *harness)
{
    clear_stint(&harness->stint);
    harness->settled_s = harness->laps.kind == BATCH_LAPS ? 0 : harness->recorder->now_s + SETTLE_S;
}

bool harness_take_turn(struct harness *harness, enum lever_kind lever, double setting,
                       struct turn *turn)
{
    const struct stint *stint = &harness->stint;
    struct error unused;

    *turn = (struct turn){
        .setting = setting,
        .seconds = stint->leg.seconds,
        .tokens = laps_work(&harness->laps, stint->leg),
        .power_w = stint->power_w,
        .readings = stint->readings,
        .throttled = stint->throttled,
    };
    if (stint->spoiled || !turn_check(turn, &unused))
        return false;
    if (harness->turns) {
        turn_write(harness->turns, lever, turn);
        fflush(harness->turns);
    }
    return true;
}
