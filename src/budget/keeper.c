/*
 * Where clocks and limits can be changed, the governor holds the budget at whatever concurrency
 * the job has. The steerer then only sees which concurrency makes most tokens under it, so waves
 * are used just where they keep more than throttling does, and a lever that fails costs nothing.
 */
#include "budget/keeper.h"

#include <math.h>
#include <string.h>

#define UNREAD_PATIENCE_S 5
#define JOINING_S 1

static double find_own_budget_w(const struct keeper *keeper)
{
    return keeper->holding.terms.budget_w * keeper->holding.node_share;
}

static struct terms find_node_terms(const struct keeper *keeper)
{
    struct terms terms = keeper->holding.terms;

    terms.budget_w = lesser(find_own_budget_w(keeper), yoke_grant_w(&keeper->harness->yoke));
    return terms;
}

/* While a site's grant is the budget, letting the job go would not show it uncontrolled. */
static void follow_grant(struct keeper *keeper, double seconds)
{
    struct holding *holding = &keeper->holding;
    struct terms terms = keeper->allowance.terms = find_node_terms(keeper);

    keeper->baseline.rationed = terms.budget_w < find_own_budget_w(keeper);
    if (!keeper->baseline.rationed)
        return;
    if (keeper->baseline.looking)
        baseline_end_look(&keeper->baseline);
    keeper->rationed_s += seconds;
    holding->least_grant_w = fmin(holding->least_grant_w, terms.budget_w);
}

void keeper_pull(struct keeper *keeper, double now_s)
{
    struct harness *harness = keeper->harness;
    struct governor *governor = &keeper->governor;
    struct leeway leeway = yoke_leeway(&harness->yoke);

    if (memcmp(&leeway, &governor->leeway, sizeof leeway) != 0)
        governor_open(governor, leeway.top_mhz ? harness->yoke.count : 0, leeway,
                      keeper->allowance.terms);
    harness->reins =
        governor->gpus && !keeper->baseline.looking ? governor->reins : (struct reins){0};
    harness_pull(harness, now_s);
}

void keeper_set_budget(struct keeper *keeper, double budget_w)
{
    if (budget_w < keeper->holding.terms.budget_w)
        baseline_end_look(&keeper->baseline); /* a cut is no time to let the job go */
    keeper->holding.budget_changed |= budget_w != keeper->holding.terms.budget_w;
    keeper->holding.terms.budget_w = budget_w;
    keeper->allowance.terms = find_node_terms(keeper);
}

static void judge(struct keeper *keeper, struct power_sample sample, double now_s)
{
    struct allowance *allowance = &keeper->allowance;
    double over_before = allowance->over;
    double level_w = allowance_judge(allowance, sample.seconds, sample.total.power_w);

    keeper->throttled_s += sample.throttled ? sample.seconds : 0;
    keeper->holding.peak_w = fmax(keeper->holding.peak_w, level_w);
    if (now_s < keeper->baseline.look_ends_s)
        allowance->excused += allowance->over - over_before;
    waves_hear(&keeper->waves, sample, allowance->terms);
    if (keeper->governor.gpus)
        governor_hear(&keeper->governor, allowance,
                      keeper->baseline.looking || !keeper->harness->fresh ? 0 : sample.seconds,
                      level_w, sample.total.capped);
}

static void miss_reading(struct keeper *keeper, double seconds)
{
    keeper->unread_s += seconds;
    if (keeper->unread_s > UNREAD_PATIENCE_S)
        recorder_warn(keeper->harness->recorder, "the budget is not always checked",
                      "a GPU's power readings are missing or stale");
    if (keeper->governor.gpus)
        governor_hear(&keeper->governor, &keeper->allowance, 0, NAN, false);
}

static void count_ranks(struct keeper *keeper)
{
    const struct progress *progress = &keeper->harness->recorder->progress;

    keeper->joined_s = 0;
    keeper->holding.node_share =
        lesser((double)progress->local_ranks.count / progress->ranks, keeper->options.node_share);
    keeper->allowance.terms = find_node_terms(keeper);
}

void keeper_tick(struct keeper *keeper, double now_s)
{
    struct recorder *recorder = keeper->harness->recorder;
    struct power_sample sample = harness_read(keeper->harness, now_s);

    keeper->baseline.held |= sample.throttled;
    follow_grant(keeper, sample.seconds);
    if (keeper->joined_s > 0 && now_s > keeper->joined_s + JOINING_S)
        count_ranks(keeper);
    if (keeper->baseline.looking &&
        (now_s > keeper->baseline.look_ends_s || !keeper->harness->fresh))
        baseline_end_look(&keeper->baseline);
    if (isnan(sample.total.power_w))
        miss_reading(keeper, sample.seconds);
    else
        judge(keeper, sample, now_s);
    if (keeper->governor.exhausted)
        recorder_warn(recorder, "the budget cannot be held",
                      "the GPUs draw more than that at their lowest clock and power limit");
    keeper_pull(keeper, now_s);
}

static void hear_event(void *self, const struct event *event)
{
    struct keeper *keeper = self;
    double now_s = keeper->harness->recorder->now_s;
    struct leg leg;

    if (event->kind == EVENT_RANK)
        keeper->joined_s = now_s;
    if (harness_hear(keeper->harness, event, &leg)) {
        baseline_add(&keeper->baseline, leg, !keeper->governor.gpus, true);
        baseline_consider_look(&keeper->baseline, leg);
        keeper_pull(keeper, now_s);
    }
}

static void end_batch(struct keeper *keeper, struct leg leg, int concurrency)
{
    struct baseline *baseline = &keeper->baseline;
    bool is_whole = !keeper->waves.harness || concurrency >= keeper->own;

    /* What a batch draws without the governor says nothing of it under one. */
    keeper->harness->stint.spoiled |= baseline->looking && keeper->governor.gpus;
    baseline_add(baseline, leg, !keeper->governor.gpus, is_whole);
    if (keeper->waves.harness) {
        keeper->holding.concurrency = concurrency;
        keeper->holding.batch_size = keeper->own;
        waves_end_batch(&keeper->waves, is_whole ? BATCH_FIGURE_MAX : concurrency,
                        !baseline->looking);
    }
    baseline_consider_look(baseline, leg);
    keeper_pull(keeper, keeper->harness->recorder->now_s);
}

static void begin_batch(struct keeper *keeper, const struct batch_call *call)
{
    int told = min_int(keeper->own, keeper->given);
    struct leg leg;

    if (harness_hear_batch(keeper->harness, &leg))
        end_batch(keeper, leg, call->last_concurrency ? call->last_concurrency : told);
    if (keeper->options.steers)
        waves_start(&keeper->waves, keeper->harness, call, keeper->allowance.terms,
                    keeper->options.policy);
    keeper->options.steers = false;
    keeper->own = call->own.concurrency;
    keeper->given = keeper->baseline.looking ? BATCH_FIGURE_MAX : waves_size(&keeper->waves);
}

static struct batch_answer hear_batch(void *self, const struct batch_call *call)
{
    struct keeper *keeper = self;
    struct batch_answer answer = {call->number, call->own, 0};

    if (harness_open_batch(keeper->harness, call))
        begin_batch(keeper, call);
    answer.shape.concurrency = min_int(call->own.concurrency, keeper->given);
    return answer;
}

void keeper_open(struct keeper *keeper, struct harness *harness, struct keeper_options options)
{
    memset(keeper, 0, sizeof *keeper);
    keeper->harness = harness;
    keeper->options = options;
    keeper->baseline =
        (struct baseline){.harness = harness, .allowance = &keeper->allowance, .may_borrow = true};
    keeper->holding = (struct holding){.terms = options.terms,
                                       .node_share = options.node_share,
                                       .least_grant_w = NAN,
                                       .peak_w = NAN};
    allowance_open(&keeper->allowance, find_node_terms(keeper));
    harness->recorder->observer = (struct observer){keeper, hear_event, hear_batch};
}

const struct holding *keeper_finish(struct keeper *keeper)
{
    const struct laps *laps = &keeper->harness->laps;
    struct holding *holding = &keeper->holding;
    double read_s = keeper->allowance.trail.now_s, all_s = read_s + keeper->unread_s;
    bool ever_governed = keeper->governor.gpus || keeper->throttled_s > 0;

    if (keeper->options.steers)
        recorder_warn(keeper->harness->recorder, "nothing was steered",
                      "the job generated no batch through TRL's GRPOTrainer or ws_batch_begin");
    holding->over = allowance_share_over(&keeper->allowance);
    holding->over_in_look = keeper->allowance.excused / keeper->allowance.judged;
    holding->throttled_share = ever_governed ? keeper->throttled_s / read_s : NAN;
    holding->unread_share = keeper->unread_s / all_s;
    holding->rationed_share = keeper->rationed_s / all_s;
    holding->never_held = !keeper->baseline.held;
    holding->unit = laps_unit(laps);
    holding->run = laps_yield(laps, laps->all);
    holding->uncontrolled = baseline_yield(&keeper->baseline);
    holding->update_breaks = keeper->waves.update_breaks;
    return holding;
}
