#include "session/budget/sweeper.h"

static void start_trial(struct sweeper *sweeper)
{
    struct trial_runner *trial_runner = sweeper->trial_runner;
    bool trying = lever_sweep_next(&sweeper->sweep, &sweeper->lever, &sweeper->setting);
    int value = trying ? (int)sweeper->setting : 0;

    sweeper->trying = trying;
    trial_runner->gpu_settings =
        (struct gpu_settings){.limit_w = sweeper->lever == LEVER_POWER_LIMIT ? value : 0,
                              .core_mhz = sweeper->lever == LEVER_CLOCK ? value : 0};
    if (!trying)
        lease_group_release(&trial_runner->lease_group);
    trial_runner_pull(trial_runner, trial_runner->recorder->now_s);
    trial_runner_restart(trial_runner);
}

/* A lever of the GPUs' can be lost on the way, and must not then be taken for a dead one. */
static bool is_in_force(const struct sweeper *sweeper)
{
    struct setting_range setting_range =
        lease_group_setting_range(&sweeper->trial_runner->lease_group);

    return (sweeper->lever != LEVER_CLOCK || setting_range.top_mhz) &&
           (sweeper->lever != LEVER_POWER_LIMIT || setting_range.found_limit_w);
}

static void take_lap(struct sweeper *sweeper, struct batch_shape offer)
{
    struct trial_runner *trial_runner = sweeper->trial_runner;
    struct turn turn;

    if (!sweeper->begun && trial_runner->laps.all.laps >= WARM_LAPS) {
        sweeper->begun = true;
        lever_sweep_open(&sweeper->sweep, &sweeper->request, offer,
                         lease_group_setting_range(&trial_runner->lease_group));
        start_trial(sweeper);
    } else if (sweeper->trying && trial_runner->trial.leg.seconds >= sweeper->turn_s) {
        trial_runner->trial.spoiled |= !is_in_force(sweeper);
        trial_runner->trial.throttled = false; /* which is the lever itself here */
        bool told = trial_runner_take_turn(trial_runner, sweeper->lever, sweeper->setting, &turn);
        lever_sweep_report(&sweeper->sweep, told ? &turn : NULL);
        start_trial(sweeper);
    }
}

static void hear_event(void *self, const struct event *event)
{
    struct sweeper *sweeper = self;
    struct leg leg;

    if (trial_runner_hear(sweeper->trial_runner, event, &leg))
        take_lap(sweeper, (struct batch_shape){0});
}

static void shape_batch(const struct sweeper *sweeper, struct batch_answer *answer)
{
    struct batch_shape *shape = &answer->shape;
    int value = (int)sweeper->setting;

    if (sweeper->lever == LEVER_CONCURRENCY) {
        shape->concurrency = min_int(shape->concurrency, value);
    } else if (sweeper->lever == LEVER_GROUP_SIZE && shape->group_size) {
        shape->concurrency =
            (int)lesser((double)shape->concurrency * value / shape->group_size, BATCH_FIGURE_MAX);
        shape->group_size = value;
    } else if (sweeper->lever == LEVER_COMPLETION_LENGTH) {
        shape->completion_length = min_int(shape->completion_length, value);
    } else if (sweeper->lever == LEVER_PAUSE) {
        answer->pause_s = sweeper->setting * sweeper->lap_s;
    }
}

static void end_batch(struct sweeper *sweeper, const struct batch_call *call, struct leg leg)
{
    struct trial_runner *trial_runner = sweeper->trial_runner;

    if (!sweeper->trying || sweeper->lever == LEVER_PAUSE)
        sweeper->lap_s = greater(leg.seconds - sweeper->answer.pause_s, 0);
    trial_runner->trial.spoiled |=
        call->last_concurrency && call->last_concurrency != sweeper->answer.shape.concurrency;
    take_lap(sweeper, trial_runner_offer(trial_runner, call));
}

static struct batch_answer hear_batch(void *self, const struct batch_call *call)
{
    struct sweeper *sweeper = self;
    struct batch_answer answer = {call->number, call->own, 0};
    bool is_new = trial_runner_open_batch(sweeper->trial_runner, call);
    struct leg leg;

    if (is_new && trial_runner_hear_batch(sweeper->trial_runner, &leg))
        end_batch(sweeper, call, leg);
    if (sweeper->trying)
        shape_batch(sweeper, &answer);
    if (is_new)
        sweeper->answer = answer;
    return answer;
}

void sweeper_open(struct sweeper *sweeper, struct trial_runner *trial_runner,
                  const struct sweep_request *request, double turn_s)
{
    *sweeper =
        (struct sweeper){.trial_runner = trial_runner, .request = *request, .turn_s = turn_s};
    trial_runner->recorder->observer = (struct observer){sweeper, hear_event, hear_batch};
}

void sweeper_tick(struct sweeper *sweeper, double now_s)
{
    trial_runner_read(sweeper->trial_runner, now_s);
    trial_runner_pull(sweeper->trial_runner, now_s);
}

void sweeper_finish(struct sweeper *sweeper)
{
    struct recorder *recorder = sweeper->trial_runner->recorder;

    if (!sweeper->begun)
        recorder_warn(recorder, "nothing was swept",
                      "the job marked too few steps, batches or tokens");
    else if (sweeper->sweep.trial_count == 0)
        recorder_warn(recorder, "nothing was swept",
                      "the job offers none of those levers, and clocks and limits need --sudo");
    else if (sweeper->trying)
        recorder_warn(recorder, "the sweep is incomplete", "the job ended before its last round");
}
