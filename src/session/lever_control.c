#include "session/lever_control.h"

#include "policy/files/turn_file.h"

void lever_control_open(struct lever_control *control, struct recorder *recorder,
                        struct lever_control_options options)
{
    control->recorder = recorder;
    control->sweeps = options.sweep;
    live_job_open(&control->job, options.knows_server);
    if (control->sweeps)
        sweep_policy_open(&control->sweep, &control->job, options.sweep, options.turn_s);
    else
        budget_policy_open(&control->budget, &control->job, options.budget);
}

static void send_settings(struct lever_control *control, double now_s)
{
    struct lease_group *leases = &control->leases;
    struct error error;

    if (!lease_group_poll(leases, control->job.gpu_settings, now_s, &error))
        recorder_warn(control->recorder, "clocks and power limits are left alone", error.text);
    live_job_set_leases(&control->job, lease_group_state(leases));
    for (int i = 0; i < leases->count; i++) {
        const struct lease_client *client = &leases->clients[i];

        if (*client->limit_trouble.text)
            recorder_warn(control->recorder, "a power limit cannot be changed",
                          client->limit_trouble.text);
        if (client->away)
            recorder_warn(control->recorder,
                          "clocks and power limits are left alone until there is a new lease",
                          client->absence.text);
    }
}

/* A warning comes back as an event, so the decision is taken out of the job first. */
static struct batch_answer carry_out(struct lever_control *control, double now_s)
{
    struct decision decision = control->job.decision;

    control->job.decision = (struct decision){0};
    if (decision.has_turn && control->turns) {
        turn_write(control->turns, decision.lever, &decision.turn);
        fflush(control->turns);
    }
    for (int i = 0; i < decision.warning_count; i++)
        recorder_warn(control->recorder, decision.warnings[i].subject, decision.warnings[i].text);
    if (decision.release)
        lease_group_release(&control->leases);
    if (decision.send)
        send_settings(control, now_s);
    return decision.answer;
}

void lever_control_poll(struct lever_control *control, double now_s)
{
    if (!control->sweeps)
        budget_policy_set_gpus(&control->budget);
    control->job.decision.send = true;
    carry_out(control, now_s);
}

void lever_control_tick(struct lever_control *control, double now_s)
{
    struct total_power total = recorder_read_total(control->recorder, now_s);
    struct job_power power = {now_s, total.power_w, total.age_s, total.capped, total.generating};

    if (control->sweeps)
        sweep_policy_tick(&control->sweep, power);
    else
        budget_policy_tick(&control->budget, power);
    carry_out(control, now_s);
}

static struct job_totals read_totals(const struct recorder *recorder)
{
    struct running_totals totals = recorder_read_running_totals(recorder);
    const struct event_totals *event_totals = &recorder->event_totals;

    return (struct job_totals){totals.at_s, totals.used_j, totals.gaps,
                               (double)event_totals->local_ranks.count / event_totals->ranks};
}

void lever_control_event(void *self, const struct event *event)
{
    struct lever_control *control = self;
    struct job_totals totals = read_totals(control->recorder);
    double at_s = event->time_s - control->recorder->sensor_group.epoch_s;

    if (control->sweeps)
        sweep_policy_event(&control->sweep, event, at_s, totals);
    else
        budget_policy_event(&control->budget, event, at_s, totals);
    carry_out(control, totals.now_s);
}

struct batch_answer lever_control_batch(void *self, const struct batch_call *call)
{
    struct lever_control *control = self;
    struct job_totals totals = read_totals(control->recorder);

    if (control->sweeps)
        sweep_policy_batch(&control->sweep, call, totals);
    else
        budget_policy_batch(&control->budget, call, totals);
    return carry_out(control, totals.now_s);
}

void lever_control_finish(struct lever_control *control)
{
    if (control->sweeps)
        sweep_policy_finish(&control->sweep);
    else
        budget_policy_finish(&control->budget);
    carry_out(control, control->job.now_s);
}
