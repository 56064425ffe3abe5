/*
 * Where clocks and limits can be changed, the governor holds the budget at whatever concurrency the
 * job has. The steerer then only sees which concurrency makes most tokens under it, so waves are
 * used only where they keep more throughput than throttling does, and a lever that fails costs
 * nothing.
 *
 * To measure what the budget costs, the job runs without limits for a short baseline trial. The
 * first trial borrows from the allowance, and later ones wait until enough of it is left.
 *
 * Clocks are left to the governor because it acts in a tenth of a second, where a turn of the
 * steerer may last minutes.
 */
#include "policy/budget/budget_policy.h"

#include <math.h>
#include <string.h>

enum { UPDATE_PROOF_READINGS = 5 };

#define UNREAD_TIMEOUT_S 5
#define JOINING_S 1
#define LEAST_TURN_S 0.5 /* shorter batches are taken several at a time */

#define LEAST_BASELINE_S 1
#define MOST_BORROWED_S 120
#define BASELINE_INTERVAL_S 300 /* or as long again as the job has run */

static double own_budget_w(const struct budget_policy *policy)
{
    return policy->options.terms.budget_w * policy->node_share;
}

static struct terms node_terms(const struct budget_policy *policy)
{
    struct terms terms = policy->options.terms;

    terms.budget_w = lesser(own_budget_w(policy), policy->job->leases.grant_w);
    return terms;
}

void budget_policy_open(struct budget_policy *policy, struct live_job *job,
                        struct budget_options options)
{
    memset(policy, 0, sizeof *policy);
    policy->job = job;
    policy->options = options;
    policy->node_share = options.node_share;
    policy->peak_w = policy->least_grant_w = NAN;
    policy->baseline.may_borrow = true;
    allowance_open(&policy->allowance, node_terms(policy));
}

static struct work_done baseline_work(const struct budget_policy *policy)
{
    bool is_current = policy->baseline.segment == policy->job->iterations.segment;

    return is_current ? policy->baseline.work : (struct work_done){0};
}

/* Ends any baseline trial, and puts off the next. */
static void end_baseline_trial(struct budget_policy *policy)
{
    struct budget_baseline *baseline = &policy->baseline;
    double now_s = policy->job->now_s;

    if (baseline->in_trial)
        baseline->trial_ends_s = now_s + policy->allowance.terms.window_s + 2 * LIVE_JOB_PERIOD_S;
    baseline->in_trial = baseline->may_borrow = false;
    baseline->next_trial_s = now_s + greater(BASELINE_INTERVAL_S, policy->allowance.history.now_s);
}

/* Counts an iteration that nothing held back. `is_whole` says that it was not cut into waves. */
static void add_to_baseline(struct budget_policy *policy, struct work_done iteration, bool is_whole)
{
    struct budget_baseline *baseline = &policy->baseline;
    const struct live_job *job = policy->job;
    bool never_held = !baseline->held && job->iterations.all.iterations > WARM_UP_ITERATIONS;

    baseline->held |= !is_whole;
    if (is_whole && (!policy->governor.gpus || never_held || baseline->in_trial)) {
        baseline->work = baseline_work(policy);
        baseline->segment = job->iterations.segment;
        work_done_add(&baseline->work, iteration);
    }
    if (baseline->in_trial && job->trial.work.seconds >= LEAST_BASELINE_S)
        end_baseline_trial(policy);
}

/* Starts a baseline trial if one is due. Call it between iterations, with the latest. */
static void consider_baseline_trial(struct budget_policy *policy, struct work_done iteration)
{
    struct budget_baseline *baseline = &policy->baseline;
    struct live_job *job = policy->job;
    struct terms terms = policy->allowance.terms;
    double cost_s = 2 * iteration.seconds + LEAST_BASELINE_S;
    bool affordable =
        allowance_left(&policy->allowance) * LIVE_JOB_PERIOD_S >= cost_s + terms.window_s;
    bool may_borrow = baseline->may_borrow && terms.violations > 0 &&
                      baseline_work(policy).seconds < LEAST_BASELINE_S &&
                      iteration.seconds <= MOST_BORROWED_S;
    bool is_due = baseline->held && !baseline->in_trial && !policy->site_limited &&
                  job->iterations.all.iterations >= WARM_UP_ITERATIONS &&
                  job->now_s >= baseline->next_trial_s;

    if (!is_due || !(affordable || may_borrow) || !job->fresh || job->leases.stuck)
        return;
    baseline->in_trial = true;
    baseline->trial_ends_s = job->now_s + 2 * cost_s;
    live_job_restart_trial(job);
}

void budget_policy_set_budget(struct budget_policy *policy, double budget_w)
{
    if (budget_w < policy->options.terms.budget_w)
        end_baseline_trial(policy); /* the job must not run without limits just after a cut */
    policy->budget_changed |= budget_w != policy->options.terms.budget_w;
    policy->options.terms.budget_w = budget_w;
    policy->allowance.terms = node_terms(policy);
}

void budget_policy_set_gpus(struct budget_policy *policy)
{
    struct live_job *job = policy->job;
    struct governor *governor = &policy->governor;
    struct setting_range range = job->leases.range;

    if (memcmp(&range, &governor->range, sizeof range) != 0)
        governor_open(governor, range.top_mhz ? job->leases.gpus : 0, range,
                      policy->allowance.terms);
    job->gpu_settings = governor->gpus && !policy->baseline.in_trial ? governor->gpu_settings
                                                                     : (struct gpu_settings){0};
    job->decision.send = true;
}

/* No trial can lift a site's limit, so none would show the baseline while that is the budget. */
static void follow_grant(struct budget_policy *policy, double seconds)
{
    struct terms terms = policy->allowance.terms = node_terms(policy);

    policy->site_limited = terms.budget_w < own_budget_w(policy);
    if (!policy->site_limited)
        return;
    if (policy->baseline.in_trial)
        end_baseline_trial(policy);
    policy->site_limited_s += seconds;
    policy->least_grant_w = fmin(policy->least_grant_w, terms.budget_w);
}

static void judge_reading(struct budget_policy *policy, struct job_sample sample)
{
    struct work_done all = policy->job->iterations.all;
    struct allowance *allowance = &policy->allowance;
    struct waves *waves = &policy->waves;
    double over_before = allowance->over;
    double level_w = allowance_judge(allowance, sample.seconds, sample.power.power_w);
    bool is_usable = policy->job->fresh && !policy->baseline.in_trial;

    policy->throttled_s += sample.throttled ? sample.seconds : 0;
    policy->peak_w = fmax(policy->peak_w, level_w);
    if (sample.power.now_s < policy->baseline.trial_ends_s)
        allowance->excused += allowance->over - over_before;
    waves->update.terms = allowance->terms;
    if (waves->steering)
        allowance_judge(&waves->update, sample.seconds,
                        sample.power.generating ? 0 : sample.power.power_w);
    policy->governor.step_s = all.seconds / greater(all.iterations, 1);
    policy->governor.saving |= policy->job->leases.saving;
    if (policy->governor.gpus)
        governor_observe(&policy->governor, allowance, is_usable ? sample.seconds : 0, level_w,
                         sample.power.capped);
}

static void miss_reading(struct budget_policy *policy, double seconds)
{
    policy->unread_s += seconds;
    if (policy->unread_s > UNREAD_TIMEOUT_S)
        live_job_warn(policy->job, "the budget is not always checked",
                      "a GPU's power readings are missing or stale");
    if (policy->governor.gpus)
        governor_observe(&policy->governor, &policy->allowance, 0, NAN, false);
}

void budget_policy_tick(struct budget_policy *policy, struct job_power power)
{
    struct live_job *job = policy->job;
    struct job_sample sample = live_job_read(job, power);

    policy->baseline.held |= sample.throttled;
    follow_grant(policy, sample.seconds);
    if (policy->joined_s > 0 && job->now_s > policy->joined_s + JOINING_S) {
        policy->joined_s = 0;
        policy->node_share = lesser(policy->rank_share, policy->options.node_share);
        policy->allowance.terms = node_terms(policy);
    }
    if (policy->baseline.in_trial && (job->now_s > policy->baseline.trial_ends_s || !job->fresh))
        end_baseline_trial(policy);
    if (isnan(power.power_w))
        miss_reading(policy, sample.seconds);
    else
        judge_reading(policy, sample);
    if (policy->governor.exhausted)
        live_job_warn(job, "the budget cannot be held",
                      "the GPUs draw more than that at their lowest clock and power limit");
    budget_policy_set_gpus(policy);
}

void budget_policy_event(struct budget_policy *policy, const struct event *event, double at_s,
                         struct job_totals totals)
{
    struct work_done iteration;

    if (event->kind == EVENT_RANK) {
        policy->joined_s = totals.now_s;
        policy->rank_share = totals.rank_share;
    }
    if (live_job_event(policy->job, event, at_s, totals, &iteration)) {
        add_to_baseline(policy, iteration, true);
        consider_baseline_trial(policy, iteration);
        budget_policy_set_gpus(policy);
    }
}

/* Starts steering on the job's first batch, or warns why it cannot. */
static void start_waves(struct budget_policy *policy, const struct batch_call *call)
{
    struct live_job *job = policy->job;
    struct waves *waves = &policy->waves;
    struct terms terms = policy->allowance.terms;
    struct choices choices =
        lever_table[LEVER_CONCURRENCY].list(live_job_steerable(job, call), job->leases.range);
    struct error error;

    if (choices.count == 0)
        return;
    if (!steerer_open(&waves->steerer, &choices, terms, policy->options.policy, &error)) {
        live_job_warn(job, "batches are not steered", error.text);
        return;
    }
    waves->steering = true;
    allowance_open(&waves->update, terms);
    if (job->leases.range.top_mhz)
        steerer_set_governed(&waves->steerer, choices.count - 1);
}

static void warn_once(struct budget_policy *policy, bool *warned, const char *trouble)
{
    if (!*warned)
        live_job_warn(policy->job, trouble,
                      policy->waves.steerer.governed
                          ? "falling back to clocks and power limits"
                          : "only clocks could hold the budget (add --sudo)");
    *warned = true;
}

/*
 * Takes a batch that had waves of `size`, or BATCH_FIGURE_MAX if it was whole. A size that another
 * node has chosen may be none of ours, and the steerer then refuses the turn.
 */
static void steer_waves(struct budget_policy *policy, int size)
{
    struct live_job *job = policy->job;
    struct waves *waves = &policy->waves;
    struct steerer *steerer = &waves->steerer;
    struct error unused;

    job->trial.spoiled |= job->trial.work.iterations > 1 && size != waves->trial_setting;
    waves->trial_setting = size;
    if (policy->baseline.in_trial || job->trial.work.seconds < LEAST_TURN_S)
        return;
    steerer->governed = job->leases.range.top_mhz > 0;

    double setting = lesser(size, steerer->choices.values[steerer->choices.count - 1]);
    const struct turn *turn = live_job_finish_turn(job, LEVER_CONCURRENCY, setting);
    if (turn)
        steerer_report(steerer, turn, waves->update.terms.budget_w, &unused);
    if (waves->update.over >= UPDATE_PROOF_READINGS && allowance_left(&waves->update) < 0)
        warn_once(policy, &waves->update_breaks,
                  "the update phase alone breaks the budget, and waves change only generation");
    if (steerer->diagnosis.state != STEERING)
        warn_once(policy, &waves->warned[steerer->diagnosis.state], steerer->diagnosis.notice);
    live_job_restart_trial(job);
}

static void end_batch(struct budget_policy *policy, struct work_done iteration, int concurrency)
{
    bool is_whole = !policy->waves.steering || concurrency >= policy->waves.own;

    /* What a batch draws without the governor says nothing of it under one. */
    policy->job->trial.spoiled |= policy->baseline.in_trial && policy->governor.gpus;
    add_to_baseline(policy, iteration, is_whole);
    if (policy->waves.steering) {
        policy->concurrency = concurrency;
        policy->batch_size = policy->waves.own;
        steer_waves(policy, is_whole ? BATCH_FIGURE_MAX : concurrency);
    }
    consider_baseline_trial(policy, iteration);
    budget_policy_set_gpus(policy);
}

static void begin_batch(struct budget_policy *policy, const struct batch_call *call)
{
    const struct steerer *steerer = &policy->waves.steerer;

    if (policy->options.steers)
        start_waves(policy, call);
    policy->options.steers = false;

    bool is_whole = policy->baseline.in_trial || steerer->setting >= steerer->choices.count - 1;
    policy->waves.own = call->own.concurrency;
    policy->waves.given = is_whole ? BATCH_FIGURE_MAX : (int)steerer_setting(steerer);
}

void budget_policy_batch(struct budget_policy *policy, const struct batch_call *call,
                         struct job_totals totals)
{
    struct lever_settings settings = {.batch = call->own};
    int told = min_int(policy->waves.own, policy->waves.given);
    struct work_done iteration;
    enum batch_start start = live_job_batch(policy->job, call, totals, &iteration);

    if (start == BATCH_ENDED_ITERATION)
        end_batch(policy, iteration, call->last_concurrency ? call->last_concurrency : told);
    if (start != BATCH_REPEATED)
        begin_batch(policy, call);
    lever_table[LEVER_CONCURRENCY].apply(&settings, policy->waves.given);
    policy->job->decision.answer = (struct batch_answer){call->number, settings.batch, 0};
}

void budget_policy_finish(struct budget_policy *policy)
{
    if (policy->options.steers)
        live_job_warn(policy->job, "nothing was steered",
                      "the job generated no batch through TRL's GRPOTrainer or ws_batch_begin");
}

struct budget_result budget_policy_result(const struct budget_policy *policy)
{
    const struct allowance *allowance = &policy->allowance;
    const struct live_job *job = policy->job;
    double read_s = allowance->history.now_s, all_s = read_s + policy->unread_s;
    bool ever_governed = policy->governor.gpus || policy->throttled_s > 0;

    return (struct budget_result){
        .terms = policy->options.terms,
        .budget_changed = policy->budget_changed,
        .node_share = policy->node_share,
        .site_limited_share = policy->site_limited_s / all_s,
        .least_grant_w = policy->least_grant_w,
        .over = allowance_share_over(allowance),
        .over_in_baseline_trial = allowance->excused / allowance->judged,
        .peak_w = policy->peak_w,
        .unread_share = policy->unread_s / all_s,
        .throttled_share = ever_governed ? policy->throttled_s / read_s : NAN,
        .concurrency = policy->concurrency,
        .batch_size = policy->batch_size,
        .update_breaks = policy->waves.update_breaks,
        .unit = live_job_unit(job),
        .run = live_job_rates(job, job->iterations.all),
        .uncontrolled = live_job_rates(job, policy->baseline.held ? baseline_work(policy)
                                                                  : job->iterations.all),
        .never_held = !policy->baseline.held,
    };
}
