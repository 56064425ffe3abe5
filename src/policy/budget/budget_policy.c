/*
 * Where clocks and limits can be changed, the governor holds the budget at whatever concurrency the
 * job has. The steerer then only sees which concurrency makes most tokens under it, so waves are
 * used only where they keep more throughput than throttling does, and a lever that fails costs
 * nothing.
 *
 * Where they cannot, pauses hold it. A job that is steered tries waves first, and is paused only
 * once those have proved not to be enough.
 *
 * To measure what the budget costs, the job runs without limits for short baseline trials. One
 * starts only when the allowance that has been saved should cover it, and is cut short if not.
 *
 * Clocks are left to the governor because it acts in a tenth of a second, where a turn of the
 * steerer may last minutes.
 */
#include "policy/budget/budget_policy.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { UPDATE_PROOF_READINGS = 5 };
enum { UNSTEERED_READINGS = 20 }; /* over the budget, after which no batch is waited for */

#define UNREAD_TIMEOUT_S 5
#define MOST_UNREAD 0.05 /* of a run whose work a joule is given */
#define JOINING_S 1
#define READING_LAG_S 1 /* older drivers give the mean of a second */
#define MISSED_MEMORY_S 1
#define LEAST_TURN_S 0.5 /* shorter batches are taken several at a time */

/* Between baseline trials. */
#define LEAST_INTERVAL_S 300
#define INTERVAL_SHARE 0.125 /* of the run so far */

static double own_budget_w(const struct budget_policy *policy)
{
    return policy->options.terms.budget_w * policy->node_share;
}

static double node_budget_w(const struct budget_policy *policy)
{
    return lesser(own_budget_w(policy), policy->job->leases.grant_w);
}

void budget_policy_open(struct budget_policy *policy, struct live_job *job,
                        struct budget_options options)
{
    memset(policy, 0, sizeof *policy);
    policy->job = job;
    policy->options = options;
    policy->node_share = options.node_share;
    policy->labelled_share = policy->rank_share = 1;
    policy->totals.used_j = policy->peak_w = policy->least_grant_w = NAN;
    options.terms.budget_w = node_budget_w(policy);
    allowance_open(&policy->allowance, options.terms);
}

void budget_policy_use_pauses(struct budget_policy *policy, struct pause_table *table)
{
    policy->governor = (struct governor){0};
    policy->job->decision.send = true; /* to learn that any leases have gone */
    pause_policy_open(&policy->pauses, table, policy->options.terms.window_s);
    if (!policy->options.steers)
        pause_policy_turn_on(&policy->pauses, policy->job);
    pause_policy_set_terms(&policy->pauses, node_budget_w(policy), (struct job_power){0});
}

static double trial_interval_s(const struct budget_policy *policy)
{
    return greater(LEAST_INTERVAL_S, INTERVAL_SHARE * policy->allowance.history.now_s);
}

/* Ends any baseline trial, and puts off the next. */
static void end_baseline_trial(struct budget_policy *policy)
{
    struct budget_baseline *baseline = &policy->baseline;
    struct live_job *job = policy->job;

    if (baseline->in_trial) {
        baseline->trial_ends_s = job->now_s + allowance_overshoot_s(&policy->allowance);
        job->trial.spoiled |= policy->governor.gpus > 0; /* it says nothing of a batch under one */
    }
    baseline->in_trial = false;
    baseline->next_trial_s = job->now_s + trial_interval_s(policy);
}

/* `is_whole` says that the iteration was not cut into waves. */
static void count_iteration(struct budget_policy *policy, struct work_done iteration, bool is_whole)
{
    struct budget_baseline *baseline = &policy->baseline;
    const struct iterations *iterations = &policy->job->iterations;
    double held_s = is_whole ? policy->throttled_s - baseline->throttled_s : iteration.seconds;

    if (baseline->segment != iterations->segment)
        baseline->meter = (struct cost_meter){0};
    baseline->segment = iterations->segment;
    baseline->throttled_s = policy->throttled_s;
    baseline->held |= !is_whole;

    bool is_free = is_whole && !baseline->has_plan &&
                   (!policy->governor.gpus || !baseline->held || baseline->in_trial);
    if (iterations->all.iterations > WARM_UP_ITERATIONS &&
        cost_meter_add(&baseline->meter, iteration, is_free, held_s) && baseline->in_trial)
        end_baseline_trial(policy);
}

/* A trial waits for the limits to lift and for the next iteration, and then takes a block. */
static double usual_trial_s(const struct budget_policy *policy)
{
    return REACTION_S + LEAST_BLOCK_S + 2 * tally_mean(&policy->baseline.meter.iteration_s);
}

/* The allowance must cover a trial, the overshoot at its end, and one of the governor's. */
static double trial_shortfall_s(const struct budget_policy *policy)
{
    const struct allowance *allowance = &policy->allowance;

    return usual_trial_s(policy) + 2 * allowance_overshoot_s(allowance) -
           allowance_left_s(allowance);
}

/* No trial can lift a site's limit, a ramp or a rank's clock, and pauses are timed without one. */
static bool has_trials(const struct budget_policy *policy)
{
    return policy->baseline.held && !policy->baseline.has_plan && !policy->site_limited &&
           !policy->pauses.on && !policy->job->leases.stuck &&
           policy->allowance.terms.violations > 0 && policy->options.ramp.rate_w_per_s == 0;
}

/* Starts a baseline trial if one is due. Call it between iterations. */
static void consider_baseline_trial(struct budget_policy *policy)
{
    struct budget_baseline *baseline = &policy->baseline;
    struct live_job *job = policy->job;
    bool is_due = has_trials(policy) && !baseline->in_trial && job->now_s >= baseline->next_trial_s;

    if (!is_due || !job->fresh || !(trial_shortfall_s(policy) <= 0))
        return;
    baseline->in_trial = true;
    baseline->trial_ends_s = job->now_s + 2 * usual_trial_s(policy);
    live_job_restart_trial(job);
    if (policy->governor.gpus)
        job->settled_s = job->now_s + REACTION_S;
}

/* How long a run would have the trials that its cost needs, if it spent nothing else. */
static double find_cost_known_s(const struct budget_policy *policy)
{
    const struct allowance *allowance = &policy->allowance;
    int missing = cost_meter_samples_missing(&policy->baseline.meter);
    double violations = allowance->terms.violations, trial_s = usual_trial_s(policy);

    if (missing == 0 || !has_trials(policy) || isnan(trial_s))
        return NAN;

    double wait_s = greater(trial_shortfall_s(policy) / violations,
                            greater(policy->baseline.next_trial_s - policy->job->now_s, 0));
    double between_s =
        greater(trial_interval_s(policy), (trial_s + allowance->terms.window_s) / violations);
    return allowance->history.now_s + wait_s + (missing - 1) * between_s + missing * trial_s;
}

void budget_policy_set_budget(struct budget_policy *policy, double budget_w)
{
    if (budget_w < policy->options.terms.budget_w)
        end_baseline_trial(policy); /* the job must not run without limits just after a cut */
    policy->budget_changed |= budget_w != policy->options.terms.budget_w;
    policy->options.terms.budget_w = budget_w;
    allowance_set_budget(&policy->allowance, node_budget_w(policy));
}

/* While no GPU is leased the settings stay, so that a new lease gets them at once. */
void budget_policy_set_gpus(struct budget_policy *policy)
{
    struct live_job *job = policy->job;
    struct governor *governor = &policy->governor;
    const struct lease_state *leases = &job->leases;
    bool is_new = memcmp(&leases->range, &governor->range, sizeof leases->range) != 0 ||
                  leases->unlimited_w != governor->unlimited_w ||
                  policy->allowance.terms.budget_w != governor->budget_w;

    if (is_new && leases_control_gpus(leases) && budget_is_set(&policy->options))
        governor_open(governor, leases->gpus, leases->range, leases->unlimited_w,
                      policy->allowance.terms);
    job->gpu_settings =
        policy->baseline.in_trial ? (struct gpu_settings){0} : governor->gpu_settings;
    job->fallback = governor->safe;
    job->decision.send = true;
}

static void follow_grant(struct budget_policy *policy, double seconds)
{
    double budget_w = node_budget_w(policy);

    allowance_set_budget(&policy->allowance, budget_w);
    policy->site_limited = budget_w < own_budget_w(policy);
    if (!policy->site_limited)
        return;
    if (policy->baseline.in_trial)
        end_baseline_trial(policy);
    policy->site_limited_s += seconds;
    policy->least_grant_w = fmin(policy->least_grant_w, budget_w);
}

/*
 * Readings are of single moments, and can keep missing the peaks of steps that are in time with
 * them. The counters miss nothing but are coarse, so what they add is smoothed. Where the limits
 * hold the budget, it takes no reading beyond them, in case a counter is at fault.
 */
static double correct_reading_w(struct budget_policy *policy, struct job_sample sample,
                                struct job_totals totals)
{
    const struct governor *governor = &policy->governor;
    double read_w = sample.power.power_w;
    double missed_w = (totals.used_j - policy->totals.used_j) / sample.seconds - read_w;
    double most_w = governor->gpus * governor->gpu_settings.limit_w;

    if (isfinite(missed_w) && totals.gaps == policy->totals.gaps && policy->job->fresh)
        policy->missed_w += (missed_w - policy->missed_w) * sample.seconds / MISSED_MEMORY_S;
    policy->totals = totals;
    if (policy->baseline.in_trial || most_w > governor->budget_w)
        most_w = INFINITY;
    return greater(read_w, lesser(read_w + policy->missed_w, most_w));
}

static void judge_reading(struct budget_policy *policy, struct job_sample sample)
{
    struct work_done all = policy->job->iterations.all;
    struct allowance *allowance = &policy->allowance;
    struct waves *waves = &policy->waves;
    double over_before = allowance->over;
    double level_w = allowance_judge(allowance, sample.seconds, sample.power.power_w);
    bool is_usable = policy->job->fresh && !policy->job->leases.away && !policy->baseline.in_trial;

    policy->throttled_s += sample.throttled ? sample.seconds : 0;
    policy->peak_w = fmax(policy->peak_w, level_w);
    if (sample.power.now_s < policy->baseline.trial_ends_s)
        allowance->excused += allowance->over - over_before;
    waves->update.terms = allowance->terms;
    if (sample.power.generating)
        waves->generated_until_s = sample.power.now_s + READING_LAG_S;
    if (waves->steering)
        allowance_judge(&waves->update, sample.seconds,
                        sample.power.now_s < waves->generated_until_s ? 0 : sample.power.power_w);
    policy->governor.step_s = all.seconds / greater(all.iterations, 1);
    policy->governor.has_plan = policy->baseline.has_plan;
    policy->governor.saving |= policy->job->leases.saving;
    if (policy->governor.gpus)
        governor_observe(&policy->governor, allowance, is_usable ? sample.seconds : 0, level_w,
                         sample.power.capped && !policy->job->ramp_holds);
    pause_policy_observe(&policy->pauses, policy->job, allowance, sample, level_w);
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

/* A share was always the node's, however late it is learned, so it judges the very next window. */
static void take_share(struct budget_policy *policy, double rank_share)
{
    policy->node_share =
        lesser(policy->options.node_share, lesser(policy->labelled_share, rank_share));
    policy->allowance.terms.budget_w = node_budget_w(policy);
}

void budget_policy_tick(struct budget_policy *policy, struct job_power power,
                        struct job_totals totals)
{
    struct live_job *job = policy->job;
    struct job_sample sample = live_job_read(job, power);

    if (policy->joined_s > 0 && job->now_s > policy->joined_s + JOINING_S) {
        policy->joined_s = 0;
        take_share(policy, policy->rank_share);
    }
    if (!budget_is_set(&policy->options)) {
        job->decision.send = true; /* to learn of leases that come and go */
        return;
    }
    policy->baseline.held |= sample.throttled || job->ramp_holds;
    if (policy->pauses.table && !policy->waves.steering &&
        policy->allowance.over >= UNSTEERED_READINGS)
        pause_policy_turn_on(&policy->pauses, job);
    policy->baseline.has_plan |= job->leases.serves_ranks;
    follow_grant(policy, sample.seconds);
    sample.power.power_w = correct_reading_w(policy, sample, totals);
    if (isnan(power.power_w))
        miss_reading(policy, sample.seconds);
    else if (!pause_policy_is_measured(&policy->pauses, power.now_s))
        judge_reading(policy, sample);
    else
        while (pause_policy_next_sample(&policy->pauses, &sample))
            judge_reading(policy, sample);
    if (policy->baseline.in_trial && (job->now_s > policy->baseline.trial_ends_s || !job->fresh ||
                                      !allowance_covers_overshoot(&policy->allowance)))
        end_baseline_trial(policy);
    if (!job->fresh || job->leases.away)
        governor_fall_back(&policy->governor);
    if (policy->governor.exhausted)
        live_job_warn(
            job, "the budget cannot be held",
            "the GPUs draw more than that, and no clock or power limit can be lowered further");
    pause_policy_set_terms(&policy->pauses, node_budget_w(policy), power);
    if (policy->node_share < 1)
        pause_policy_mention_nodes(&policy->pauses, job);
    budget_policy_set_gpus(policy);
}

/* Until all of a node's ranks have had time to join, it is taken to have one for each GPU. */
static void take_rank(struct budget_policy *policy, double ranks, struct job_totals totals)
{
    policy->joined_s = totals.now_s;
    policy->rank_share = totals.rank_share;
    take_share(policy, greater(totals.rank_share, policy->job->leases.gpus / ranks));
}

static void take_share_label(struct budget_policy *policy, const char *text)
{
    char *end;
    double share = strtod(text, &end);

    if (*end || !(share > 0 && share <= 1)) {
        live_job_warn(policy->job, "the label " NODE_SHARE_LABEL " is ignored",
                      "it must be above 0 and at most 1 (write 0.25)");
        return;
    }
    policy->labelled_share = lesser(policy->labelled_share, share);
    take_share(policy, policy->node_share);
}

void budget_policy_event(struct budget_policy *policy, const struct event *event, double at_s,
                         struct job_totals totals)
{
    struct work_done iteration;

    if (event->kind == EVENT_RANK)
        take_rank(policy, event->number, totals);
    if (event->kind == EVENT_LABEL && strcmp(event->key, NODE_SHARE_LABEL) == 0)
        take_share_label(policy, event->text);
    if (live_job_event(policy->job, event, at_s, totals, &iteration)) {
        count_iteration(policy, iteration, true);
        consider_baseline_trial(policy);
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
    if (leases_control_gpus(&job->leases))
        steerer_set_governed(&waves->steerer, choices.count - 1);
}

static void warn_once(struct budget_policy *policy, bool *warned, const char *trouble)
{
    if (!*warned)
        live_job_warn(policy->job, trouble,
                      policy->waves.steerer.governed ? "falling back to clocks and power limits"
                      : policy->pauses.table ? "the job is now paused between its passes too"
                                             : "only clocks could hold the budget (add --sudo)");
    *warned = true;
    if (policy->pauses.table)
        pause_policy_turn_on(&policy->pauses, policy->job);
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
    steerer->governed = leases_control_gpus(&job->leases);

    double setting = lesser(size, steerer->choices.values[steerer->choices.count - 1]);
    const struct turn *turn = live_job_finish_turn(job, LEVER_CONCURRENCY, setting);
    if (turn)
        steerer_report_judged(steerer, turn, &policy->allowance, &unused);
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

    count_iteration(policy, iteration, is_whole);
    if (policy->waves.steering) {
        policy->concurrency = concurrency;
        policy->batch_size = policy->waves.own;
        steer_waves(policy, is_whole ? BATCH_FIGURE_MAX : concurrency);
    }
    consider_baseline_trial(policy);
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
    pause_policy_finish(&policy->pauses, policy->job, &policy->allowance);
    if (policy->options.steers)
        live_job_warn(policy->job, "nothing was steered",
                      "the job generated no batch through TRL's GRPOTrainer or ws_batch_begin");
}

static const char *name_lever(const struct budget_policy *policy)
{
    if (policy->governor.gpus)
        return lever_name(LEVER_POWER_LIMIT);
    if (policy->pauses.on)
        return lever_name(LEVER_PAUSE);
    return policy->waves.steering ? lever_name(LEVER_CONCURRENCY) : NULL;
}

/* Without its pauses, the job would have done the same work in that much less time and energy. */
static void add_cost_of_pauses(struct budget_result *result)
{
    struct pause_result paused = result->paused;

    result->never_held = false;
    result->uncontrolled = (struct work_rates){0, NAN, NAN, NAN};
    result->speed_change = (struct estimate){-paused.paused_s / paused.marked_s, NAN};
    result->efficiency_change = (struct estimate){-paused.paused_j / paused.marked_j, NAN};
}

struct budget_result budget_policy_result(const struct budget_policy *policy)
{
    const struct allowance *allowance = &policy->allowance;
    const struct live_job *job = policy->job;
    double read_s = allowance->history.now_s, all_s = read_s + policy->unread_s;
    const struct budget_baseline *baseline = &policy->baseline;
    struct cost_meter meter =
        baseline->segment == job->iterations.segment ? baseline->meter : (struct cost_meter){0};
    struct work_done all = job->iterations.all;
    struct estimate none = {0, 0};

    /* A sensor that sticks counts no energy for the seconds until that is noticed. */
    if (policy->unread_s > MOST_UNREAD * all_s)
        all.energy_j = NAN;

    struct budget_result result = {
        .lever = name_lever(policy),
        .pauses = policy->pauses.on,
        .paused = policy->pauses.result,
        .terms = policy->options.terms,
        .budget_changed = policy->budget_changed,
        .node_share = policy->node_share,
        .site_limited_share = policy->site_limited_s / all_s,
        .least_grant_w = policy->least_grant_w,
        .over = allowance_share_over(allowance),
        .over_in_baseline_trial = allowance->excused / allowance->judged,
        .peak_w = policy->peak_w,
        .unread_share = policy->unread_s / all_s,
        .throttled_share = policy->governor.gpus ? policy->throttled_s / read_s : NAN,
        .concurrency = policy->concurrency,
        .batch_size = policy->batch_size,
        .update_breaks = policy->waves.update_breaks,
        .unit = live_job_unit(job),
        .run = live_job_rates(job, all),
        .uncontrolled = live_job_rates(job, baseline->held ? meter.free : all),
        .never_held = !baseline->held,
        .speed_change = baseline->held ? cost_meter_speed_change(&meter, all) : none,
        .efficiency_change = baseline->held ? cost_meter_efficiency_change(&meter, all) : none,
        .cost_known_s = find_cost_known_s(policy),
    };
    if (result.paused.paused_s > 0)
        add_cost_of_pauses(&result);
    return result;
}
