#include "session/budget/baseline.h"

#define LEAST_LOOK_S 1
#define MOST_BORROWED_S 120
#define LOOK_INTERVAL_S 300 /* or as long again as the job has run */

static struct leg find_sum(const struct baseline *baseline)
{
    return baseline->era == baseline->trial_runner->laps.era ? baseline->sum : (struct leg){0};
}

void baseline_add(struct baseline *baseline, struct leg leg, bool is_free, bool is_whole)
{
    const struct trial_runner *trial_runner = baseline->trial_runner;
    bool was_never_held = !baseline->held && trial_runner->laps.all.laps > WARM_LAPS;

    baseline->held |= !is_whole;
    if (is_whole && (is_free || was_never_held || baseline->looking)) {
        baseline->sum = find_sum(baseline);
        baseline->era = trial_runner->laps.era;
        leg_add(&baseline->sum, leg);
    }
    if (baseline->looking && trial_runner->trial.leg.seconds >= LEAST_LOOK_S)
        baseline_end_look(baseline);
}

void baseline_consider_look(struct baseline *baseline, struct leg leg)
{
    struct trial_runner *trial_runner = baseline->trial_runner;
    struct terms terms = baseline->allowance->terms;
    double now_s = trial_runner->recorder->now_s, cost_s = 2 * leg.seconds + LEAST_LOOK_S;
    bool saved_for =
        allowance_left(baseline->allowance) * TRIAL_RUNNER_PERIOD_S >= cost_s + terms.window_s;
    bool may_borrow = baseline->may_borrow && terms.violations > 0 &&
                      find_sum(baseline).seconds < LEAST_LOOK_S && leg.seconds <= MOST_BORROWED_S;
    bool is_due = baseline->held && !baseline->looking && !baseline->rationed &&
                  trial_runner->laps.all.laps >= WARM_LAPS && now_s >= baseline->next_look_s;

    if (!is_due || !(saved_for || may_borrow) || !trial_runner->fresh ||
        lease_group_is_stuck(&trial_runner->lease_group))
        return;
    baseline->looking = true;
    baseline->look_ends_s = now_s + 2 * cost_s;
    trial_runner_restart(trial_runner);
}

void baseline_end_look(struct baseline *baseline)
{
    const struct allowance *allowance = baseline->allowance;
    double now_s = baseline->trial_runner->recorder->now_s;

    if (baseline->looking)
        baseline->look_ends_s = now_s + allowance->terms.window_s + 2 * TRIAL_RUNNER_PERIOD_S;
    baseline->looking = baseline->may_borrow = false;
    baseline->next_look_s = now_s + greater(LOOK_INTERVAL_S, allowance->trail.now_s);
}

struct yield baseline_yield(const struct baseline *baseline)
{
    const struct laps *laps = &baseline->trial_runner->laps;

    return laps_yield(laps, baseline->held ? find_sum(baseline) : laps->all);
}
