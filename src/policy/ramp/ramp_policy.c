#include "policy/ramp/ramp_policy.h"

#include <math.h>

#include "base/phrase.h"

#define UNREAD_TIMEOUT_S 2
#define LONG_HOLD_S 20 /* beyond twice what a climb to the top takes */

static double find_least_window_s(const struct ramp_policy *policy)
{
    return ceil(policy->terms.window_s * policy->least_w_per_s / policy->terms.rate_w_per_s);
}

bool ramp_policy_check(const struct ramp_policy *policy, struct error *error)
{
    double window_s = find_least_window_s(policy);

    if (!(policy->least_w_per_s > policy->terms.rate_w_per_s))
        return true;
    return fail(error,
                "work at the GPUs' lowest power limit draws too much more than they do idle (over "
                "%g s they can hold --ramp %.0fW/s%s)",
                policy->terms.window_s, ceil(policy->least_w_per_s),
                window_s > MOST_RAMP_WINDOW_S
                    ? ""
                    : phrase_format(", or this ramp with --window %.0fs", window_s).text);
}

/* Only a new share changes the window again. If idle power did, a broken ramp could be excused. */
static void fit_window(struct ramp_policy *policy, struct live_job *job)
{
    double window_s = lesser(find_least_window_s(policy), MOST_RAMP_WINDOW_S);
    bool is_new = policy->fitted_share != policy->node_share;

    policy->fitted_share = policy->node_share;
    if (!is_new || !policy->terms.may_lengthen || window_s <= policy->terms.window_s)
        return;
    policy->least_w_per_s *= policy->terms.window_s / window_s;
    policy->terms.window_s = window_s;
    swing_meter_set_window(&policy->meter, window_s);
    if (policy->least_w_per_s <= policy->terms.rate_w_per_s)
        live_job_warn(job, "the ramp's window is longer than usual",
                      phrase_format("it is %.0f s, the shortest that allows for the step from idle "
                                    "to the GPUs' lowest power limit",
                                    window_s)
                          .text);
}

static double find_swing_w(const struct ramp_policy *policy)
{
    return policy->node_share * policy->terms.rate_w_per_s * policy->terms.window_s;
}

static void decide(struct ramp_policy *policy, struct live_job *job,
                   const struct gpu_readings *readings)
{
    const struct swing_meter *meter = &policy->meter;
    struct setting_range range = job->leases.range;
    double seconds = policy->governor.decisions ? readings->now_s - policy->decided_s : 0;
    double swing_w = find_swing_w(policy);
    double climb_s = meter->window_s * readings->count * range.found_limit_w / swing_w;
    struct error error;

    ramp_governor_decide(&policy->governor, meter, readings, range, swing_w);
    policy->decided_s = readings->now_s;
    policy->throttled_s += policy->governor.holds ? seconds : 0;
    policy->unbroken_s = policy->governor.holds ? policy->unbroken_s + seconds : 0;
    if (!policy->said_least && meter->rise_w > swing_w && !ramp_policy_check(policy, &error)) {
        policy->said_least = true;
        live_job_warn(job, "the ramp cannot be held as the job leaves idle", error.text);
    }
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
    bool is_due = range.found_limit_w &&
                  (policy->governor.decisions == 0 ||
                   readings->now_s > policy->decided_s + LIVE_JOB_PERIOD_S - RAMP_PERIOD_S / 2);

    policy->node_share = node_share;
    swing_meter_add(&policy->meter, readings);
    if (range.found_limit_w && policy->meter.idle_w > 0) {
        policy->least_w_per_s =
            greater(ramp_least_swing_w(&policy->meter, readings->count, range), 0) /
            policy->terms.window_s / node_share;
        fit_window(policy, job);
    }
    if (policy->filler.table)
        filler_control_decide(&policy->filler, &policy->meter, readings, range.found_limit_w,
                              find_swing_w(policy));
    if (is_due)
        decide(policy, job, readings);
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
