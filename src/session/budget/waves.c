#include "session/budget/waves.h"

#define LEAST_TURN_S 0.5 /* shorter batches are taken several at a time */

enum { UPDATE_PROOF_READINGS = 5 };

static bool is_governed(const struct trial_runner *trial_runner)
{
    return lease_group_setting_range(&trial_runner->lease_group).top_mhz > 0;
}

void waves_start(struct waves *waves, struct trial_runner *trial_runner,
                 const struct batch_call *call, struct terms terms, const struct policy *policy)
{
    struct menu menu = batch_wave_sizes(trial_runner_offer(trial_runner, call));
    struct error error;

    if (menu.count == 0)
        return;
    if (!steerer_open(&waves->steerer, &menu, terms, policy, &error)) {
        recorder_warn(trial_runner->recorder, "batches are not steered", error.text);
        return;
    }
    waves->trial_runner = trial_runner;
    allowance_open(&waves->update, terms);
    if (is_governed(trial_runner))
        steerer_back(&waves->steerer, menu.count - 1);
}

void waves_hear(struct waves *waves, struct power_sample sample, struct terms terms)
{
    waves->update.terms = terms;
    if (waves->trial_runner)
        allowance_judge(&waves->update, sample.seconds,
                        sample.total.generating ? 0 : sample.total.power_w);
}

static void warn_once(struct waves *waves, bool *told, const char *trouble)
{
    if (!*told)
        recorder_warn(waves->trial_runner->recorder, trouble,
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
    struct trial_runner *trial_runner = waves->trial_runner;
    struct live_trial *trial = &trial_runner->trial;
    const struct menu *menu = &waves->steerer.menu;
    struct error unused;
    struct turn turn;

    trial->spoiled |= trial->leg.laps > 1 && size != waves->trial_setting;
    waves->trial_setting = size;
    if (!may_judge || trial->leg.seconds < LEAST_TURN_S)
        return;
    waves->steerer.governed = is_governed(trial_runner);
    if (trial_runner_take_turn(trial_runner, LEVER_CONCURRENCY,
                               lesser(size, menu->values[menu->count - 1]), &turn))
        steerer_report(&waves->steerer, &turn, waves->update.terms.budget_w, &unused);
    tell_state(waves);
    trial_runner_restart(trial_runner);
}

int waves_size(const struct waves *waves)
{
    const struct steerer *steerer = &waves->steerer;

    return steerer->setting < steerer->menu.count - 1 ? (int)steerer_setting(steerer)
                                                      : BATCH_FIGURE_MAX;
}
