/*
 * Where clocks and limits can be changed, the governor holds the budget at whatever concurrency
 * the job has. The steerer then only sees which concurrency makes most tokens under it, so waves
 * are used just where they keep more than throttling does, and a lever that fails costs nothing.
 *
 * To compare with the uncontrolled job, it must run uncontrolled. The first look is borrowed from
 * the allowance, and later ones wait until they have been saved for.
 */
#include "budget/keeper.h"

#include <math.h>

#include "base/text.h"

#define LEAST_TURN_S 0.5
#define FRESH_ENOUGH_S 0.5 /* for a reading to justify more power */
#define UNREAD_PATIENCE_S 5
#define JOINING_S 1
#define LEAST_LOOK_S 1
#define MOST_BORROWED_S 120
#define LOOK_INTERVAL_S 300 /* or as long again as the job has run */

enum { WARM_LAPS = 2, UPDATE_PROOF_READINGS = 5 };

static struct terms find_node_terms(const struct keeper *keeper)
{
    struct terms terms = keeper->holding.terms;

    terms.budget_w *= keeper->holding.node_share;
    return terms;
}

static void share_budget(struct keeper *keeper)
{
    keeper->allowance.terms = keeper->update.terms = find_node_terms(keeper);
}

void keeper_pull(struct keeper *keeper, double now_s)
{
    struct harness *harness = keeper->harness;
    struct governor *governor = &keeper->governor;
    struct leeway leeway = yoke_leeway(&harness->yoke);

    if (memcmp(&leeway, &governor->leeway, sizeof leeway) != 0)
        governor_open(governor, leeway.top_mhz ? harness->yoke.count : 0, leeway,
                      keeper->allowance.terms);
    keeper->steerer.governed = governor->gpus > 0;
    harness->reins = governor->gpus && !keeper->looking ? governor->reins : (struct reins){0};
    harness_pull(harness, now_s);
}

static void end_look(struct keeper *keeper)
{
    double now_s = keeper->harness->recorder->now_s;

    if (keeper->looking)
        keeper->look_ends_s = now_s + keeper->allowance.terms.window_s + 2 * HARNESS_PERIOD_S;
    keeper->looking = keeper->may_borrow = false;
    keeper->next_look_s = now_s + greater(LOOK_INTERVAL_S, keeper->seconds);
}

void keeper_set_budget(struct keeper *keeper, double budget_w)
{
    if (budget_w < keeper->holding.terms.budget_w)
        end_look(keeper); /* or put off the next: a cut is no time to let the job go */
    keeper->holding.budget_changed |= budget_w != keeper->holding.terms.budget_w;
    keeper->holding.terms.budget_w = budget_w;
    share_budget(keeper);
}

static void judge(struct keeper *keeper, struct power_sample sample, double now_s)
{
    struct allowance *allowance = &keeper->allowance;
    double over_before = allowance->over;
    double level_w = allowance_judge(allowance, sample.seconds, sample.total.power_w);

    keeper->seconds += sample.seconds;
    keeper->throttled_s += sample.throttled ? sample.seconds : 0;
    keeper->holding.peak_w = fmax(keeper->holding.peak_w, level_w);
    if (now_s < keeper->look_ends_s)
        allowance->excused += allowance->over - over_before;
    if (keeper->steering)
        allowance_judge(&keeper->update, sample.seconds,
                        sample.total.generating ? 0 : sample.total.power_w);
    if (keeper->governor.gpus)
        governor_hear(&keeper->governor, allowance,
                      keeper->looking || !keeper->fresh ? 0 : sample.seconds, level_w,
                      sample.total.capped);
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
    share_budget(keeper);
}

void keeper_tick(struct keeper *keeper, double now_s)
{
    struct recorder *recorder = keeper->harness->recorder;
    struct power_sample sample = harness_read(keeper->harness, now_s);

    keeper->held |= sample.throttled;
    keeper->fresh = !isnan(sample.total.power_w) && sample.total.age_s < FRESH_ENOUGH_S;
    if (keeper->joined_s > 0 && now_s > keeper->joined_s + JOINING_S)
        count_ranks(keeper);
    if (keeper->looking && (now_s > keeper->look_ends_s || !keeper->fresh))
        end_look(keeper);
    if (isnan(sample.total.power_w))
        miss_reading(keeper, sample.seconds);
    else
        judge(keeper, sample, now_s);
    if (keeper->governor.exhausted)
        recorder_warn(recorder, "the budget cannot be held",
                      "the GPUs draw more than that at their lowest clock and power limit");
    keeper_pull(keeper, now_s);
}

static void add_uncontrolled(struct keeper *keeper, struct leg leg)
{
    if (keeper->uncontrolled_era != keeper->harness->laps.era)
        keeper->uncontrolled = (struct leg){0};
    keeper->uncontrolled_era = keeper->harness->laps.era;
    leg_add(&keeper->uncontrolled, leg);
}

static void consider_look(struct keeper *keeper, struct leg leg)
{
    struct harness *harness = keeper->harness;
    struct terms terms = keeper->allowance.terms;
    double now_s = harness->recorder->now_s, cost_s = 2 * leg.seconds + LEAST_LOOK_S;
    bool saved_for =
        allowance_left(&keeper->allowance) * HARNESS_PERIOD_S >= cost_s + terms.window_s;
    bool may_borrow = keeper->may_borrow && keeper->uncontrolled.seconds < LEAST_LOOK_S &&
                      leg.seconds <= MOST_BORROWED_S;
    bool is_due = keeper->held && !keeper->looking && harness->laps.all.laps >= WARM_LAPS &&
                  now_s >= keeper->next_look_s;

    if (!is_due || !(saved_for || may_borrow) || !keeper->fresh || yoke_is_stuck(&harness->yoke))
        return;
    keeper->looking = true;
    keeper->look_ends_s = now_s + 2 * cost_s;
    harness_restart(harness);
}

/* `is_whole` says that the lap's batch, if any, was as the job would have had it. */
static void follow_look(struct keeper *keeper, struct leg leg, bool is_whole)
{
    bool is_warm = keeper->harness->laps.all.laps > WARM_LAPS;

    keeper->held |= !is_whole;
    if (is_whole && (keeper->looking || !keeper->governor.gpus || (!keeper->held && is_warm)))
        add_uncontrolled(keeper, leg);
    if (keeper->looking && keeper->harness->stint.leg.seconds >= LEAST_LOOK_S)
        end_look(keeper);
}

static void hear_event(void *self, const struct event *event)
{
    struct keeper *keeper = self;
    double now_s = keeper->harness->recorder->now_s;
    struct leg leg;

    if (event->kind == EVENT_RANK)
        keeper->joined_s = now_s;
    if (harness_hear(keeper->harness, event, &leg)) {
        follow_look(keeper, leg, true);
        consider_look(keeper, leg);
        keeper_pull(keeper, now_s);
    }
}

static void start_steering(struct keeper *keeper, const struct batch_call *call)
{
    struct harness *harness = keeper->harness;
    struct menu menu = batch_wave_sizes(harness_offer(harness, call));
    struct error error;

    keeper->options.steers = false;
    if (menu.count == 0)
        return;
    if (!steerer_open(&keeper->steerer, &menu, keeper->allowance.terms, keeper->options.policy,
                      &error)) {
        recorder_warn(harness->recorder, "batches are not steered", error.text);
        return;
    }
    keeper->steering = true;
    if (keeper->governor.gpus)
        steerer_back(&keeper->steerer, menu.count - 1);
}

static void warn_once(struct keeper *keeper, bool *told, const char *trouble)
{
    if (!*told)
        recorder_warn(keeper->harness->recorder, trouble,
                      keeper->governor.gpus ? "falling back to clocks and power limits"
                                            : "only clocks could hold the budget (add --sudo)");
    *told = true;
}

static void tell_state(struct keeper *keeper)
{
    const struct allowance *update = &keeper->update;

    if (update->over >= UPDATE_PROOF_READINGS && allowance_left(update) < 0)
        warn_once(keeper, &keeper->holding.update_breaks,
                  "the update phase alone breaks the budget, and waves change only generation");
    if (keeper->steerer.state != STEERING)
        warn_once(keeper, &keeper->told[keeper->steerer.state], keeper->steerer.notice);
}

/* Short batches are taken several at a time. */
static void steer(struct keeper *keeper, int concurrency)
{
    struct harness *harness = keeper->harness;
    struct stint *stint = &harness->stint;
    struct terms terms = keeper->allowance.terms;
    struct error unused;
    struct turn turn;

    stint->spoiled |= stint->leg.laps > 1 && concurrency != keeper->stint_setting;
    keeper->stint_setting = concurrency;
    if (keeper->looking || stint->leg.seconds < LEAST_TURN_S)
        return;
    if (harness_take_turn(harness, LEVER_CONCURRENCY, concurrency, &turn))
        steerer_report(&keeper->steerer, &turn, terms.budget_w, &unused);
    tell_state(keeper);
    harness_restart(harness);
}

/* Whatever its size, a whole batch is the highest setting. */
static void end_batch(struct keeper *keeper, struct leg leg, int concurrency)
{
    struct harness *harness = keeper->harness;
    const struct menu *menu = &keeper->steerer.menu;
    bool is_whole = !keeper->steering || concurrency >= keeper->own;

    harness->stint.spoiled |= keeper->looking && keeper->governor.gpus;
    follow_look(keeper, leg, is_whole);
    if (keeper->steering) {
        keeper->holding.concurrency = concurrency;
        keeper->holding.batch_size = keeper->own;
        steer(keeper, is_whole ? (int)menu->values[menu->count - 1] : concurrency);
    }
    consider_look(keeper, leg);
    keeper_pull(keeper, harness->recorder->now_s);
}

static void begin_batch(struct keeper *keeper, const struct batch_call *call)
{
    const struct steerer *steerer = &keeper->steerer;
    struct leg leg;

    if (harness_hear_batch(keeper->harness, &leg))
        end_batch(keeper, leg,
                  call->last_concurrency ? call->last_concurrency
                                         : min_int(keeper->own, keeper->given));
    if (keeper->options.steers)
        start_steering(keeper, call);

    bool cuts = keeper->steering && !keeper->looking && steerer->setting < steerer->menu.count - 1;
    keeper->batch = call->number;
    keeper->own = call->own.concurrency;
    keeper->given = cuts ? (int)steerer_setting(steerer) : BATCH_FIGURE_MAX;
}

static struct batch_answer hear_batch(void *self, const struct batch_call *call)
{
    struct keeper *keeper = self;
    struct batch_answer answer = {call->number, call->own, 0};

    if (call->number != keeper->batch)
        begin_batch(keeper, call);
    answer.shape.concurrency = min_int(call->own.concurrency, keeper->given);
    return answer;
}

void keeper_open(struct keeper *keeper, struct harness *harness, struct keeper_options options)
{
    memset(keeper, 0, sizeof *keeper);
    keeper->harness = harness;
    keeper->options = options;
    keeper->may_borrow = options.terms.violations > 0;
    keeper->holding =
        (struct holding){.terms = options.terms, .node_share = options.node_share, .peak_w = NAN};
    allowance_open(&keeper->allowance, find_node_terms(keeper));
    allowance_open(&keeper->update, find_node_terms(keeper));
    harness->recorder->observer = (struct observer){keeper, hear_event, hear_batch};
}

const struct holding *keeper_finish(struct keeper *keeper)
{
    const struct laps *laps = &keeper->harness->laps;
    struct holding *holding = &keeper->holding;
    bool ever_governed = keeper->governor.gpus || keeper->throttled_s > 0;

    if (keeper->options.steers)
        recorder_warn(keeper->harness->recorder, "nothing was steered",
                      "the job generated no batch through TRL's GRPOTrainer or ws_batch_begin");
    add_uncontrolled(keeper, (struct leg){0});
    holding->over = allowance_share_over(&keeper->allowance);
    holding->over_in_look = keeper->allowance.excused / keeper->allowance.judged;
    holding->throttled_share = ever_governed ? keeper->throttled_s / keeper->seconds : NAN;
    holding->unread_share = keeper->unread_s / (keeper->unread_s + keeper->seconds);
    holding->never_held = !keeper->held;
    holding->unit = laps_unit(laps);
    holding->run = laps_yield(laps, laps->all);
    holding->uncontrolled = keeper->held ? laps_yield(laps, keeper->uncontrolled) : holding->run;
    return holding;
}
