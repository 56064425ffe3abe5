/*
 * Where clocks and limits can be changed, the governor holds the budget at whatever concurrency
 * the job has. The steerer then only sees which concurrency makes most tokens under it, so waves
 * are used just where they keep more than throttling does, and a lever that fails costs nothing.
 */
#include "session/budget/budget_policy.h"

#include <math.h>
#include <string.h>

#define UNREAD_PATIENCE_S 5
#define JOINING_S 1

static double find_own_budget_w(const struct budget_policy *budget_policy)
{
    return budget_policy->budget_result.terms.budget_w * budget_policy->budget_result.node_share;
}

static struct terms find_node_terms(const struct budget_policy *budget_policy)
{
    struct terms terms = budget_policy->budget_result.terms;

    terms.budget_w = lesser(find_own_budget_w(budget_policy),
                            lease_group_grant_w(&budget_policy->trial_runner->lease_group));
    return terms;
}

/* While a site's grant is the budget, letting the job go would not show it uncontrolled. */
static void follow_grant(struct budget_policy *budget_policy, double seconds)
{
    struct budget_result *budget_result = &budget_policy->budget_result;
    struct terms terms = budget_policy->allowance.terms = find_node_terms(budget_policy);

    budget_policy->baseline.rationed = terms.budget_w < find_own_budget_w(budget_policy);
    if (!budget_policy->baseline.rationed)
        return;
    if (budget_policy->baseline.looking)
        baseline_end_look(&budget_policy->baseline);
    budget_policy->rationed_s += seconds;
    budget_result->least_grant_w = fmin(budget_result->least_grant_w, terms.budget_w);
}

void budget_policy_pull(struct budget_policy *budget_policy, double now_s)
{
    struct trial_runner *trial_runner = budget_policy->trial_runner;
    struct governor *governor = &budget_policy->governor;
    struct setting_range setting_range = lease_group_setting_range(&trial_runner->lease_group);

    if (memcmp(&setting_range, &governor->setting_range, sizeof setting_range) != 0)
        governor_open(governor, setting_range.top_mhz ? trial_runner->lease_group.count : 0,
                      setting_range, budget_policy->allowance.terms);
    trial_runner->gpu_settings = governor->gpus && !budget_policy->baseline.looking
                                     ? governor->gpu_settings
                                     : (struct gpu_settings){0};
    trial_runner_pull(trial_runner, now_s);
}

void budget_policy_set_budget(struct budget_policy *budget_policy, double budget_w)
{
    if (budget_w < budget_policy->budget_result.terms.budget_w)
        baseline_end_look(&budget_policy->baseline); /* a cut is no time to let the job go */
    budget_policy->budget_result.budget_changed |=
        budget_w != budget_policy->budget_result.terms.budget_w;
    budget_policy->budget_result.terms.budget_w = budget_w;
    budget_policy->allowance.terms = find_node_terms(budget_policy);
}

static void judge(struct budget_policy *budget_policy, struct power_sample sample, double now_s)
{
    struct allowance *allowance = &budget_policy->allowance;
    double over_before = allowance->over;
    double level_w = allowance_judge(allowance, sample.seconds, sample.total.power_w);

    budget_policy->throttled_s += sample.throttled ? sample.seconds : 0;
    budget_policy->budget_result.peak_w = fmax(budget_policy->budget_result.peak_w, level_w);
    if (now_s < budget_policy->baseline.look_ends_s)
        allowance->excused += allowance->over - over_before;
    waves_hear(&budget_policy->waves, sample, allowance->terms);
    if (budget_policy->governor.gpus)
        governor_hear(&budget_policy->governor, allowance,
                      budget_policy->baseline.looking || !budget_policy->trial_runner->fresh
                          ? 0
                          : sample.seconds,
                      level_w, sample.total.capped);
}

static void miss_reading(struct budget_policy *budget_policy, double seconds)
{
    budget_policy->unread_s += seconds;
    if (budget_policy->unread_s > UNREAD_PATIENCE_S)
        recorder_warn(budget_policy->trial_runner->recorder, "the budget is not always checked",
                      "a GPU's power readings are missing or stale");
    if (budget_policy->governor.gpus)
        governor_hear(&budget_policy->governor, &budget_policy->allowance, 0, NAN, false);
}

static void count_ranks(struct budget_policy *budget_policy)
{
    const struct progress *progress = &budget_policy->trial_runner->recorder->progress;

    budget_policy->joined_s = 0;
    budget_policy->budget_result.node_share = lesser(
        (double)progress->local_ranks.count / progress->ranks, budget_policy->options.node_share);
    budget_policy->allowance.terms = find_node_terms(budget_policy);
}

void budget_policy_tick(struct budget_policy *budget_policy, double now_s)
{
    struct recorder *recorder = budget_policy->trial_runner->recorder;
    struct power_sample sample = trial_runner_read(budget_policy->trial_runner, now_s);

    budget_policy->baseline.held |= sample.throttled;
    follow_grant(budget_policy, sample.seconds);
    if (budget_policy->joined_s > 0 && now_s > budget_policy->joined_s + JOINING_S)
        count_ranks(budget_policy);
    if (budget_policy->baseline.looking &&
        (now_s > budget_policy->baseline.look_ends_s || !budget_policy->trial_runner->fresh))
        baseline_end_look(&budget_policy->baseline);
    if (isnan(sample.total.power_w))
        miss_reading(budget_policy, sample.seconds);
    else
        judge(budget_policy, sample, now_s);
    if (budget_policy->governor.exhausted)
        recorder_warn(recorder, "the budget cannot be held",
                      "the GPUs draw more than that at their lowest clock and power limit");
    budget_policy_pull(budget_policy, now_s);
}

static void hear_event(void *self, const struct event *event)
{
    struct budget_policy *budget_policy = self;
    double now_s = budget_policy->trial_runner->recorder->now_s;
    struct leg leg;

    if (event->kind == EVENT_RANK)
        budget_policy->joined_s = now_s;
    if (trial_runner_hear(budget_policy->trial_runner, event, &leg)) {
        baseline_add(&budget_policy->baseline, leg, !budget_policy->governor.gpus, true);
        baseline_consider_look(&budget_policy->baseline, leg);
        budget_policy_pull(budget_policy, now_s);
    }
}

static void end_batch(struct budget_policy *budget_policy, struct leg leg, int concurrency)
{
    struct baseline *baseline = &budget_policy->baseline;
    bool is_whole = !budget_policy->waves.trial_runner || concurrency >= budget_policy->own;

    /* What a batch draws without the governor says nothing of it under one. */
    budget_policy->trial_runner->trial.spoiled |= baseline->looking && budget_policy->governor.gpus;
    baseline_add(baseline, leg, !budget_policy->governor.gpus, is_whole);
    if (budget_policy->waves.trial_runner) {
        budget_policy->budget_result.concurrency = concurrency;
        budget_policy->budget_result.batch_size = budget_policy->own;
        waves_end_batch(&budget_policy->waves, is_whole ? BATCH_FIGURE_MAX : concurrency,
                        !baseline->looking);
    }
    baseline_consider_look(baseline, leg);
    budget_policy_pull(budget_policy, budget_policy->trial_runner->recorder->now_s);
}

static void begin_batch(struct budget_policy *budget_policy, const struct batch_call *call)
{
    int told = min_int(budget_policy->own, budget_policy->given);
    struct leg leg;

    if (trial_runner_hear_batch(budget_policy->trial_runner, &leg))
        end_batch(budget_policy, leg, call->last_concurrency ? call->last_concurrency : told);
    if (budget_policy->options.steers)
        waves_start(&budget_policy->waves, budget_policy->trial_runner, call,
                    budget_policy->allowance.terms, budget_policy->options.policy);
    budget_policy->options.steers = false;
    budget_policy->own = call->own.concurrency;
    budget_policy->given =
        budget_policy->baseline.looking ? BATCH_FIGURE_MAX : waves_size(&budget_policy->waves);
}

static struct batch_answer hear_batch(void *self, const struct batch_call *call)
{
    struct budget_policy *budget_policy = self;
    struct batch_answer answer = {call->number, call->own, 0};

    if (trial_runner_open_batch(budget_policy->trial_runner, call))
        begin_batch(budget_policy, call);
    answer.shape.concurrency = min_int(call->own.concurrency, budget_policy->given);
    return answer;
}

void budget_policy_open(struct budget_policy *budget_policy, struct trial_runner *trial_runner,
                        struct budget_policy_options options)
{
    memset(budget_policy, 0, sizeof *budget_policy);
    budget_policy->trial_runner = trial_runner;
    budget_policy->options = options;
    budget_policy->baseline = (struct baseline){
        .trial_runner = trial_runner, .allowance = &budget_policy->allowance, .may_borrow = true};
    budget_policy->budget_result = (struct budget_result){.terms = options.terms,
                                                          .node_share = options.node_share,
                                                          .least_grant_w = NAN,
                                                          .peak_w = NAN};
    allowance_open(&budget_policy->allowance, find_node_terms(budget_policy));
    trial_runner->recorder->observer = (struct observer){budget_policy, hear_event, hear_batch};
}

const struct budget_result *budget_policy_finish(struct budget_policy *budget_policy)
{
    const struct laps *laps = &budget_policy->trial_runner->laps;
    struct budget_result *budget_result = &budget_policy->budget_result;
    double read_s = budget_policy->allowance.trail.now_s, all_s = read_s + budget_policy->unread_s;
    bool ever_governed = budget_policy->governor.gpus || budget_policy->throttled_s > 0;

    if (budget_policy->options.steers)
        recorder_warn(budget_policy->trial_runner->recorder, "nothing was steered",
                      "the job generated no batch through TRL's GRPOTrainer or ws_batch_begin");
    budget_result->over = allowance_share_over(&budget_policy->allowance);
    budget_result->over_in_look =
        budget_policy->allowance.excused / budget_policy->allowance.judged;
    budget_result->throttled_share = ever_governed ? budget_policy->throttled_s / read_s : NAN;
    budget_result->unread_share = budget_policy->unread_s / all_s;
    budget_result->rationed_share = budget_policy->rationed_s / all_s;
    budget_result->never_held = !budget_policy->baseline.held;
    budget_result->unit = laps_unit(laps);
    budget_result->run = laps_yield(laps, laps->all);
    budget_result->uncontrolled = baseline_yield(&budget_policy->baseline);
    budget_result->update_breaks = budget_policy->waves.update_breaks;
    return budget_result;
}
