#include "policy/budget/allowance.h"

#include <math.h>

#define ROUNDING 1e-9
#define MOST_BUDGET_W 1e12
#define MOST_WINDOW_S 86400
#define USUAL_READINGS 16

static struct energy_point point_at(const struct power_history *history, long number)
{
    if (number == history->points)
        return (struct energy_point){history->now_s, history->used_j};
    return history->ring[number % POWER_HISTORY_POINTS];
}

double power_history_used_j(const struct power_history *history, double until_s)
{
    long low = history->points > POWER_HISTORY_POINTS ? history->points - POWER_HISTORY_POINTS : 0;
    long high = history->points;

    while (high - low > 1) {
        long middle = (low + high) / 2;
        *(point_at(history, middle).at_s <= until_s ? &low : &high) = middle;
    }

    struct energy_point before = point_at(history, low), after = point_at(history, high);
    double share = (until_s - before.at_s) / (after.at_s - before.at_s);
    return before.used_j + share * (after.used_j - before.used_j);
}

double power_history_mean_w(const struct power_history *history, double span_s)
{
    double from_s = greater(history->now_s - span_s, 0);

    return (history->used_j - power_history_used_j(history, from_s)) / (history->now_s - from_s);
}

/* Readings too close together for the ring to span the window share a point. */
double power_history_add(struct power_history *history, double seconds, double power_w)
{
    if (history->points == 0 || history->now_s - point_at(history, history->points - 1).at_s >=
                                    2 * history->window_s / POWER_HISTORY_POINTS)
        history->ring[history->points++ % POWER_HISTORY_POINTS] =
            (struct energy_point){history->now_s, history->used_j};
    history->now_s += seconds;
    history->used_j += seconds * power_w;
    if (history->window_s <= seconds * (1 + ROUNDING))
        return power_w;
    return history->now_s < history->window_s * (1 - ROUNDING)
               ? NAN
               : power_history_mean_w(history, history->window_s);
}

bool terms_check(struct terms terms, struct error *error)
{
    if (!(terms.budget_w > 0 && terms.budget_w <= MOST_BUDGET_W))
        return refuse(error, "the budget must be above 0 W, and at most %g", MOST_BUDGET_W);
    if (!(terms.violations >= 0 && terms.violations < 1))
        return refuse(error, "the share of violations must be at least 0%% and below 100%%");
    return (terms.window_s >= 0 && terms.window_s <= MOST_WINDOW_S) ||
           refuse(error, "the window must be from 0 s to a day");
}

void allowance_open(struct allowance *allowance, struct terms terms)
{
    *allowance = (struct allowance){.terms = terms, .history.window_s = terms.window_s};
}

static double judging_budget_w(const struct allowance *allowance)
{
    bool is_recent = allowance->history.now_s < allowance->earlier_until_s;

    return greater(allowance->terms.budget_w, is_recent ? allowance->earlier_w : 0);
}

void allowance_set_budget(struct allowance *allowance, double budget_w)
{
    if (budget_w < allowance->terms.budget_w && allowance->history.now_s > 0) {
        allowance->earlier_w = judging_budget_w(allowance);
        allowance->earlier_until_s = allowance->history.now_s + allowance_overshoot_s(allowance);
    }
    allowance->terms.budget_w = budget_w;
}

/* A reading that comes after a long stop says little of the usual time between them. */
double allowance_judge(struct allowance *allowance, double seconds, double power_w)
{
    double level_w = power_history_add(&allowance->history, seconds, power_w);
    double usual_s = allowance->reading_s > 0 ? allowance->reading_s : seconds;

    allowance->reading_s = usual_s + (lesser(seconds, 2 * usual_s) - usual_s) / USUAL_READINGS;
    allowance->judged += !isnan(level_w);
    allowance->over += level_w > judging_budget_w(allowance) * (1 + ROUNDING);
    return level_w;
}
