#include "session/lever_control.h"

#include <math.h>

#include "base/text.h"
#include "policy/files/turn_file.h"
#include "rank/shared_file.h"

#define REREAD_S 0.25
#define MEAN_READINGS 10

enum { IGNORING_READINGS = 30 }; /* longer than a lock takes to act, or to be refused */

void lever_control_open(struct lever_control *control)
{
    const struct lever_options *options = control->options;

    live_job_open(&control->job);
    control->ramp.policy.terms = options->budget.ramp;
    control->ramp.policy.meter.window_s = options->budget.ramp.window_s;
    control->ramp.policy.node_share = options->budget.node_share;
    control->ramp.log = control->recorder->folder->files[RAMP_LOG];
    control->budget_file = budget_watch(options->budget_file);
    if (options->budget_file)
        watched_file_open(&control->budget_file);
    if (options->sweep)
        sweep_policy_open(&control->sweep, &control->job, options->sweep, options->turn_s);
    else
        budget_policy_open(&control->budget, &control->job, options->budget);
}

static void send_settings(struct lever_control *control, double now_s)
{
    struct live_job *job = &control->job;
    struct warnings warnings = {0};

    live_job_set_leases(
        job, lease_group_set(control->leases, job->gpu_settings, job->fallback, now_s, &warnings));
    for (int i = 0; i < warnings.count; i++)
        recorder_warn(control->recorder, NULL, warnings.text[i]);
}

static struct batch_answer apply_decision(struct lever_control *control, double now_s)
{
    struct decision decision = control->job.decision;

    control->job.decision = (struct decision){0};
    if (decision.has_turn && control->turns) {
        turn_write(control->turns, decision.lever, &decision.turn);
        fflush(control->turns);
    }
    /* GPUs that ignore every setting would only give false alarms. */
    for (int i = 0; i < decision.warning_count && !control->leases->dry_run; i++)
        recorder_warn(control->recorder, decision.warnings[i].subject, decision.warnings[i].text);
    if (*decision.notice)
        control->recorder->say(decision.notice);
    recorder_wait(control->recorder, WAIT_PAUSE, decision.paused_gpu_s);
    if (decision.release)
        lease_group_release(control->leases);
    if (decision.send)
        send_settings(control, now_s);
    return decision.answer;
}

void lever_control_tick_ramp(struct lever_control *control, double now_s)
{
    ramp_control_tick(&control->ramp, control->recorder, control->leases, &control->job,
                      control->budget.node_share, now_s);
    apply_decision(control, now_s);
}

void lever_control_poll(struct lever_control *control, double now_s)
{
    if (levers_hold_ramp(control->options) && control->job.leases.gpus)
        lever_control_tick_ramp(control, now_s);
    if (!control->options->sweep)
        budget_policy_set_gpus(&control->budget);
    control->job.decision.send = true;
    apply_decision(control, now_s);
}

bool lever_control_check(const struct lever_control *control, struct error *error)
{
    const struct lease_state *leases = &control->job.leases;

    if (leases->gpus == 0)
        return fail(error, "the job has no GPU");
    if (leases->lost)
        return fail(error, "%s", control->leases->failure.text);
    if (!levers_hold_ramp(control->options))
        return true;
    return leases->unlimited_w ? fail(error, "a GPU takes no power limit")
                               : ramp_policy_check(&control->ramp.policy, error);
}

/* A GPU that is split with MIG draws power for other jobs too, which no pause reaches. */
static bool check_sensors(const struct recorder *recorder, struct error *error)
{
    for (int gpu = 0; gpu < recorder->gpu_count; gpu++) {
        struct sensor *sensor = recorder->gpus[gpu].sensor;
        enum sensor_state state = sensor_status(sensor).state;

        if (state == SENSOR_STARTING || state == SENSOR_FAILED)
            return fail(error, "GPU %s cannot be read", sensor->name);
        if (!device_check_controllable(&sensor->device, error))
            return false;
    }
    return recorder->gpu_count > 0 || fail(error, "the job has no GPU");
}

bool lever_control_use_pauses(struct lever_control *control, const char *socket, const char *reason,
                              struct error *error)
{
    char text[2 * MESSAGE_SIZE];

    if (!check_sensors(control->recorder, error))
        return false;

    struct pause_table *table = shared_file_map(socket, PAUSE_TABLE_SUFFIX, sizeof *table, true);
    if (!table)
        return fail(error, "there is no room for a file beside %s (set TMPDIR)", socket);
    text_format(text, sizeof text, "holding the budget %s, since %s",
                control->options->budget.steers
                    ? "with waves, and by pausing between passes if those are not enough"
                    : "by pausing the job between its passes",
                reason);
    control->recorder->say(text);
    lease_group_release(control->leases);
    budget_policy_use_pauses(&control->budget, table);
    apply_decision(control, control->job.now_s);
    return true;
}

/* The job may use these GPUs too, so a reading of one moment would say too little. */
static double read_other_gpus_w(struct lever_control *control, double now_s)
{
    const struct pause_table *table = control->budget.pauses.table;
    double other_w = 0;

    for (int gpu = 0; table && gpu < control->recorder->gpu_count; gpu++) {
        struct sensor_status status = sensor_status(control->recorder->gpus[gpu].sensor);
        double *mean_w = &control->mean_w[gpu];

        if (status.state != SENSOR_RUNNING)
            continue;
        if (!isnan(status.power_w))
            *mean_w += (status.power_w - *mean_w) / (*mean_w > 0 ? MEAN_READINGS : 1);
        if (!pause_table_find(table, pause_table_key(status.uuid), now_s))
            other_w += *mean_w;
    }
    return other_w;
}

static void reread_budget(struct lever_control *control, double now_s)
{
    double budget_w = control->budget.options.terms.budget_w;
    struct error error;

    if (budget_reread(&control->budget_file, now_s, &budget_w, &error))
        budget_policy_set_budget(&control->budget, budget_w);
    else
        recorder_warn(control->recorder, "the budget stays as it was", error.text);
}

/* Returns whether no GPU follows the clock that is set, and warns of one that ignores it. */
static bool check_locks(struct lever_control *control)
{
    const struct lease_state *leases = &control->job.leases;
    struct recorder *recorder = control->recorder;
    int lock_mhz = control->job.gpu_settings.core_mhz;
    bool none_follows = true;
    struct error error;

    if (!lock_mhz || !leases_control_gpus(leases) || leases->away || control->leases->dry_run)
        return false;
    for (int gpu = 0; gpu < recorder->gpu_count; gpu++) {
        struct sensor_status status = sensor_status(recorder->gpus[gpu].sensor);
        int *above = &control->above_lock[gpu];

        if (status.state != SENSOR_RUNNING)
            continue;
        if (!isnan(status.busy_mhz) && control->job.fresh)
            *above = status.busy_mhz > ABOVE_LOCK * lock_mhz
                         ? min_int(*above + 1, IGNORING_READINGS)
                         : 0;
        none_follows &= *above == IGNORING_READINGS;
        if (*above < IGNORING_READINGS || leases->locked_by_hand || control->said_ignored)
            continue;
        control->said_ignored = true;
        error_set(&error, false, LOCK_IGNORED, status.uuid, status.busy_mhz, lock_mhz);
        recorder_warn(recorder, NULL, error.text);
    }
    return none_follows;
}

void lever_control_tick(struct lever_control *control, double now_s)
{
    struct job_power power = recorder_read_power(control->recorder, now_s);

    power.above_lock = check_locks(control);
    power.other_w = control->options->sweep ? 0 : read_other_gpus_w(control, now_s);
    if (control->options->budget_file && now_s >= control->reread_s) {
        reread_budget(control, now_s);
        control->reread_s = now_s + REREAD_S;
    }
    if (control->options->sweep)
        sweep_policy_tick(&control->sweep, power);
    else
        budget_policy_tick(&control->budget, power, recorder_read_totals(control->recorder));
    apply_decision(control, now_s);
}

void lever_control_event(void *context, const struct event *event)
{
    struct lever_control *control = context;
    struct job_totals totals = recorder_read_totals(control->recorder);
    double at_s = event->time_s - control->recorder->sensors.epoch_s;

    if (control->options->sweep)
        sweep_policy_event(&control->sweep, event, at_s, totals);
    else
        budget_policy_event(&control->budget, event, at_s, totals);
    apply_decision(control, totals.now_s);
}

struct batch_answer lever_control_batch(struct lever_control *control,
                                        const struct batch_call *call)
{
    struct job_totals totals = recorder_read_totals(control->recorder);

    if (control->options->sweep)
        sweep_policy_batch(&control->sweep, call, totals);
    else
        budget_policy_batch(&control->budget, call, totals);
    return apply_decision(control, totals.now_s);
}

void lever_control_finish(struct lever_control *control)
{
    if (control->options->sweep)
        sweep_policy_finish(&control->sweep);
    else
        budget_policy_finish(&control->budget);
    swing_meter_finish(&control->ramp.policy.meter);
    apply_decision(control, control->job.now_s);
    watched_file_close(&control->budget_file);
}
