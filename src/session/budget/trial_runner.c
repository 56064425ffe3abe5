#include "session/budget/trial_runner.h"

#include <math.h>
#include <string.h>

#include "policy/files/turn_file.h"

#define SETTLE_S 0.15
#define FRESH_ENOUGH_S 0.5

static void clear_trial(struct live_trial *trial)
{
    memset(trial, 0, offsetof(struct live_trial, power_w));
}

static void add_reading(struct live_trial *trial, double power_w)
{
    trial->spoiled |= isnan(power_w);
    trial->stride = max_int(trial->stride, 1);
    if (trial->readings == TRIAL_READINGS) {
        trial->readings /= 2;
        trial->stride *= 2;
        for (int i = 0; i < trial->readings; i++)
            trial->power_w[i] = trial->power_w[i + i];
    }
    if (trial->offered++ % trial->stride == 0)
        trial->power_w[trial->readings++] = power_w;
}

struct power_sample trial_runner_read(struct trial_runner *trial_runner, double now_s)
{
    struct gpu_settings gpu_settings = trial_runner->gpu_settings;
    struct power_sample sample = {
        .total = recorder_read_total(trial_runner->recorder, now_s),
        .seconds = trial_runner->read_s > 0 ? now_s - trial_runner->read_s : TRIAL_RUNNER_PERIOD_S,
    };
    bool lowered =
        gpu_settings.limit_w &&
        gpu_settings.limit_w < lease_group_setting_range(&trial_runner->lease_group).found_limit_w;

    sample.throttled = gpu_settings.core_mhz || (lowered && sample.total.capped);
    trial_runner->read_s = now_s;
    trial_runner->fresh = !isnan(sample.total.power_w) && sample.total.age_s < FRESH_ENOUGH_S;
    trial_runner->trial.throttled |= sample.throttled;
    add_reading(&trial_runner->trial, sample.total.power_w);
    return sample;
}

void trial_runner_pull(struct trial_runner *trial_runner, double now_s)
{
    struct lease_group *lease_group = &trial_runner->lease_group;
    struct error error;

    if (!lease_group_poll(lease_group, trial_runner->gpu_settings, now_s, &error))
        recorder_warn(trial_runner->recorder, "clocks and power limits are left alone", error.text);
    if (lease_group->count == 0)
        trial_runner->gpu_settings = (struct gpu_settings){0};
    for (const struct lease_client *lease_client = lease_group->lease_clients;
         lease_client < lease_group->lease_clients + lease_group->count; lease_client++) {
        if (*lease_client->limit_trouble.text)
            recorder_warn(trial_runner->recorder, "a power limit cannot be changed",
                          lease_client->limit_trouble.text);
        if (lease_client->away) {
            trial_runner->trial.spoiled = true;
            recorder_warn(trial_runner->recorder,
                          "clocks and power limits are left alone until there is a new lease",
                          lease_client->absence.text);
        }
    }
}

static bool add_lap(struct trial_runner *trial_runner, bool ended, struct leg leg)
{
    bool counts = ended && trial_runner->laps.ended_s - leg.seconds >= trial_runner->settled_s;

    if (counts)
        leg_add(&trial_runner->trial.leg, leg);
    else
        clear_trial(&trial_runner->trial);
    return counts;
}

bool trial_runner_hear(struct trial_runner *trial_runner, const struct event *event,
                       struct leg *leg)
{
    struct recorder *recorder = trial_runner->recorder;
    struct laps *laps = &trial_runner->laps;
    int before = laps->era;
    bool ended = laps_hear(laps, event, event->time_s - recorder->rig.epoch_s,
                           recorder_read_running_totals(recorder), leg);

    return (ended || laps->era != before) && add_lap(trial_runner, ended, *leg);
}

/* A job that has restarted counts from 1 again. */
bool trial_runner_open_batch(struct trial_runner *trial_runner, const struct batch_call *call)
{
    if (call->number <= trial_runner->batch && (call->number > 1 || trial_runner->batch == 1))
        return false;
    trial_runner->batch = call->number;
    return true;
}

bool trial_runner_hear_batch(struct trial_runner *trial_runner, struct leg *leg)
{
    bool ended = laps_hear_batch(&trial_runner->laps,
                                 recorder_read_running_totals(trial_runner->recorder), leg);

    return add_lap(trial_runner, ended, *leg);
}

struct batch_shape trial_runner_offer(struct trial_runner *trial_runner,
                                      const struct batch_call *call)
{
    if (!call->served || trial_runner->knows_server)
        return call->own;
    recorder_warn(trial_runner->recorder, "batches are not steered",
                  "a server generates them, and its power is unknown until its GPUs are named "
                  "(add --gpus 2,3 with the numbers that nvidia-smi shows)");
    return (struct batch_shape){0};
}

/* A batch waits for its settings, so nothing of it has run under the old ones. */
void trial_runner_restart(struct trial_runner *trial_runner)
{
    clear_trial(&trial_runner->trial);
    trial_runner->settled_s =
        trial_runner->laps.kind == BATCH_LAPS ? 0 : trial_runner->recorder->now_s + SETTLE_S;
}

bool trial_runner_take_turn(struct trial_runner *trial_runner, enum lever_kind lever,
                            double setting, struct turn *turn)
{
    const struct live_trial *trial = &trial_runner->trial;
    struct error unused;

    *turn = (struct turn){
        .setting = setting,
        .seconds = trial->leg.seconds,
        .tokens = laps_work(&trial_runner->laps, trial->leg),
        .power_w = trial->power_w,
        .readings = trial->readings,
        .throttled = trial->throttled,
    };
    if (trial->spoiled || !turn_check(turn, &unused))
        return false;
    if (trial_runner->turns) {
        turn_write(trial_runner->turns, lever, turn);
        fflush(trial_runner->turns);
    }
    return true;
}
