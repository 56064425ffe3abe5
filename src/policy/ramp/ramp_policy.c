#include "policy/ramp/ramp_policy.h"

#include <math.h>

#include "base/phrase.h"
#include "base/text.h"

#define UNREAD_TIMEOUT_S 2
#define LONG_HOLD_S 20 /* beyond twice what a climb to the top takes */

/* The first figure is given only once, since it moves with idle power and with the node's share. */
static void warn_of_least(struct ramp_policy *policy, struct live_job *job)
{
    struct ramp_terms terms = policy->terms;
    char text[MESSAGE_SIZE];

    if (policy->said_least || !(policy->least_w_per_s > terms.rate_w_per_s))
        return;
    policy->said_least = true;
    text_format(text, sizeof text,
                "work at the GPUs' lowest power limit draws too much more than they do now (they "
                "can hold --ramp %.0fW/s, or this ramp with --window %.0fs)",
                ceil(policy->least_w_per_s),
                ceil(terms.window_s * policy->least_w_per_s / terms.rate_w_per_s));
    live_job_warn(job, "the ramp cannot be held as the job leaves idle", text);
}

static void decide(struct ramp_policy *policy, struct live_job *job,
                   const struct gpu_readings *readings, double swing_w)
{
    const struct swing_meter *meter = &policy->meter;
    struct setting_range range = job->leases.range;
    double seconds = policy->governor.decisions ? readings->now_s - policy->decided_s : 0;
    double climb_s = meter->window_s * readings->count * range.found_limit_w / swing_w;

    ramp_governor_decide(&policy->governor, meter, readings, range, swing_w);
    policy->decided_s = readings->now_s;
    policy->throttled_s += policy->governor.holds ? seconds : 0;
    policy->unbroken_s = policy->governor.holds ? policy->unbroken_s + seconds : 0;
    if (meter->idle_w > 0)
        policy->least_w_per_s = greater(ramp_least_swing_w(meter, readings->count, range), 0) /
                                meter->window_s / policy->node_share;
    warn_of_least(policy, job);
    if (meter->unread_s > UNREAD_TIMEOUT_S)
        live_job_warn(job, "the ramp keeps the job near idle power",
                      "that is so whenever a GPU's readings are missing or stale");
    else if (policy->unbroken_s > 2 * climb_s + LONG_HOLD_S)
        live_job_warn(job, "the ramp keeps holding the job back",
                      "its power swings within its steps, or its GPUs take turns (a longer "
                      "--window lets it run faster)");
}

bool ramp_policy_tick(struct ramp_policy *policy, struct live_job *job,
                      const struct gpu_readings *readings, double node_share)
{
    struct setting_range range = job->leases.range;
    double swing_w = node_share * policy->terms.rate_w_per_s * policy->terms.window_s;
    bool is_due = range.found_limit_w &&
                  (policy->governor.decisions == 0 ||
                   readings->now_s > policy->decided_s + LIVE_JOB_PERIOD_S - RAMP_PERIOD_S / 2);

    policy->node_share = node_share;
    swing_meter_add(&policy->meter, readings);
    if (policy->filler.table)
        filler_control_decide(&policy->filler, &policy->meter, readings, range.found_limit_w,
                              swing_w);
    if (is_due)
        decide(policy, job, readings, swing_w);
    return is_due;
}

struct ramp_result ramp_policy_result(const struct ramp_policy *policy)
{
    const struct swing_meter *meter = &policy->meter;
    double all_s = meter->read_s + meter->unread_s;

    return (struct ramp_result){
        .terms = policy->terms,
        .node_share = policy->node_share,
        .rise_w = meter->read_s > 0 ? meter->rise_w : NAN,
        .fall_w = meter->read_s > 0 ? meter->fall_w : NAN,
        .least_w_per_s = policy->governor.decisions ? policy->least_w_per_s : NAN,
        .throttled_share = policy->governor.decisions ? fmin(policy->throttled_s / all_s, 1) : NAN,
        .unread_share = meter->unread_s / all_s,
        .filler_j = policy->terms.fills ? policy->filler.burned_j : NAN,
    };
}
