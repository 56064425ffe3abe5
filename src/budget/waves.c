#include "budget/waves.h"

#define LEAST_TURN_S 0.5 /* shorter batches are taken several at a time */

enum { UPDATE_PROOF_READINGS = 5 };

static bool is_governed(const struct harness *harness)
{
    return yoke_leeway(&harness->yoke).top_mhz > 0;
}

void waves_start(struct waves *waves, struct harness *harness, const struct batch_call *call,
                 struct terms terms, const struct policy *policy)
{
    struct menu menu = batch_wave_sizes(harness_offer(harness, call));
    struct error error;

    if (menu.count == 0)
        return;
    if (!steerer_open(&waves->steerer, &menu, terms, policy, &error)) {
        recorder_warn(harness->recorder, "batches are not steered", error.text);
        return;
    }
    waves->harness = harness;
    allowance_open(&waves->update, terms);
    if (is_governed(harness))
        steerer_back(&waves->steerer, menu.count - 1);
}

void waves_hear(struct waves *waves, struct power_sample sample, struct terms terms)
{
    waves->update.terms = terms;
    if (waves->harness)
        allowance_judge(&waves->update, sample.seconds,
                        sample.total.generating ? 0 : sample.total.power_w);
}

static void warn_once(struct waves *waves, bool *told, const char *trouble)
{
    if (!*told)
        recorder_warn(waves->harness->recorder, trouble,
                      waves->steerer.governed ? "falling back to clocks and power limits"
                                              : "only clocks could hold the budget (add --sudo)");
    *told = true;
}

static void tell_state(struct waves *waves)
{
    if (waves->update.over >= UPDATE_PROOF_READINGS && allowance_left(&waves->update) < 0)
        warn_once(waves, &waves->update_breaks,
                  "the update phase alone breaks the budget, and waves change only generation");
    if (waves->steerer.diagnosis.state != STEERING)
        warn_once(waves, &waves->told[waves->steerer.diagnosis.state],
                  waves->steerer.diagnosis.notice);
}

/* A size that another node has chosen may be none of ours, and that turn is then refused. */
void waves_end_batch(struct waves *waves, int size, bool may_judge)
{
    struct harness *harness = waves->harness;
    struct stint *stint = &harness->stint;
    const struct menu *menu = &waves->steerer.menu;
    struct error unused;
    struct turn turn;

    stint->spoiled |= stint->leg.laps > 1 && size != waves->stint_setting;
    waves->stint_setting = size;
    if (!may_judge || stint->leg.seconds < LEAST_TURN_S)
        return;
    waves->steerer.governed = is_governed(harness);
    if (harness_take_turn(harness, LEVER_CONCURRENCY, lesser(size, menu->values[menu->count - 1]),
                          &turn))
        steerer_report(&waves->steerer, &turn, waves->update.terms.budget_w, &unused);
    tell_state(waves);
    harness_restart(harness);
}

int waves_size(const struct waves *waves)
{
    const struct steerer *steerer = &waves->steerer;

    return steerer->setting < steerer->menu.count - 1 ? (int)steerer_setting(steerer)
                                                      : BATCH_FIGURE_MAX;
}
