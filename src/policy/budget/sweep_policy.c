#include "policy/budget/sweep_policy.h"

void sweep_policy_open(struct sweep_policy *policy, struct live_job *job,
                       const struct sweep_request *request, double turn_s)
{
    *policy = (struct sweep_policy){.job = job, .request = *request, .turn_s = turn_s};
}

void sweep_policy_tick(struct sweep_policy *policy, struct job_power power)
{
    live_job_read(policy->job, power);
    policy->job->decision.send = true;
    policy->job->decision.release = policy->job->leases.lost; /* a lever must move all the GPUs */
}

static void start_trial(struct sweep_policy *policy)
{
    struct live_job *job = policy->job;
    struct lever_settings settings = {.gpu = job->gpu_settings};

    if (policy->trying && lever_table[policy->lever].restore)
        lever_table[policy->lever].restore(&settings);
    policy->trying = lever_sweep_next(&policy->sweep, &policy->lever, &policy->setting);
    if (policy->trying)
        lever_table[policy->lever].apply(&settings, policy->setting);
    job->gpu_settings = job->fallback = settings.gpu;
    job->decision.send = true;
    job->decision.release = !policy->trying;
    live_job_restart_trial(job);
}

/* A lease can be lost during the sweep, and its lever must not then seem to have no effect. */
static bool is_in_force(const struct sweep_policy *policy)
{
    const struct lever *lever = &lever_table[policy->lever];

    if (policy->lever == LEVER_CLOCK && policy->job->leases.locked_by_hand)
        return false;
    return !lever->needs_lease ||
           lever->list((struct batch_shape){0}, policy->job->leases.range).count;
}

static void take_iteration(struct sweep_policy *policy, struct batch_shape own)
{
    struct live_job *job = policy->job;

    if (!policy->begun && job->iterations.all.iterations >= WARM_UP_ITERATIONS) {
        policy->begun = true;
        lever_sweep_open(&policy->sweep, &policy->request, own, job->leases.range);
        start_trial(policy);
    } else if (policy->trying && job->trial.work.seconds >= policy->turn_s) {
        job->trial.spoiled |= !is_in_force(policy);
        job->trial.throttled = false; /* any throttling was the lever itself */
        lever_sweep_report(&policy->sweep,
                           live_job_finish_turn(job, policy->lever, policy->setting));
        start_trial(policy);
    }
}

void sweep_policy_event(struct sweep_policy *policy, const struct event *event, double at_s,
                        struct job_totals totals)
{
    struct work_done iteration;

    if (live_job_event(policy->job, event, at_s, totals, &iteration))
        take_iteration(policy, (struct batch_shape){0});
}

static void end_batch(struct sweep_policy *policy, const struct batch_call *call, double seconds)
{
    if (!policy->trying || lever_table[policy->lever].adds_idle_time)
        policy->work_s = greater(seconds - policy->answer.pause_s, 0);
    policy->job->trial.spoiled |=
        call->last_concurrency && call->last_concurrency != policy->answer.shape.concurrency;
    take_iteration(policy, live_job_steerable(policy->job, call));
}

void sweep_policy_batch(struct sweep_policy *policy, const struct batch_call *call,
                        struct job_totals totals)
{
    struct live_job *job = policy->job;
    struct lever_settings settings = {.batch = call->own};
    struct work_done iteration;
    enum batch_start start = live_job_batch(job, call, totals, &iteration);

    if (start == BATCH_ENDED_ITERATION)
        end_batch(policy, call, iteration.seconds);
    if (policy->trying)
        lever_table[policy->lever].apply(&settings, policy->setting);
    job->decision.answer =
        (struct batch_answer){call->number, settings.batch, settings.pause * policy->work_s};
    if (start != BATCH_REPEATED)
        policy->answer = job->decision.answer;
}

void sweep_policy_finish(struct sweep_policy *policy)
{
    if (!policy->begun)
        live_job_warn(policy->job, "nothing was swept",
                      "the job marked too few steps, batches or tokens");
    else if (policy->sweep.trial_count == 0)
        live_job_warn(policy->job, "nothing was swept",
                      "the job offers none of those levers, and clocks and limits need --sudo");
    else if (policy->trying)
        live_job_warn(policy->job, "the sweep is incomplete",
                      "the job ended before its last round");
}
