#include "policy/budget/allowance.h"

#include <math.h>

#define ROUNDING 1e-9
#define MOST_BUDGET_W 1e12
#define MOST_WINDOW_S 86400

static struct trail_point point_at(const struct trail *trail, long number)
{
    if (number == trail->points)
        return (struct trail_point){trail->now_s, trail->used_j};
    return trail->ring[number % TRAIL_POINTS];
}

double trail_mean_w(const struct trail *trail, double span_s)
{
    double from_s = greater(trail->now_s - span_s, 0);
    long low = trail->points > TRAIL_POINTS ? trail->points - TRAIL_POINTS : 0;
    long high = trail->points;

    while (high - low > 1) {
        long middle = (low + high) / 2;
        *(point_at(trail, middle).at_s <= from_s ? &low : &high) = middle;
    }

    struct trail_point before = point_at(trail, low), after = point_at(trail, high);
    double share = (from_s - before.at_s) / (after.at_s - before.at_s);
    double from_j = before.used_j + share * (after.used_j - before.used_j);
    return (trail->used_j - from_j) / (trail->now_s - from_s);
}

/* Readings too close together for the ring to span the window share a point. */
static double trail_add(struct trail *trail, double seconds, double power_w)
{
    if (trail->points == 0 || trail->now_s - point_at(trail, trail->points - 1).at_s >=
                                  2 * trail->window_s / TRAIL_POINTS)
        trail->ring[trail->points++ % TRAIL_POINTS] =
            (struct trail_point){trail->now_s, trail->used_j};
    trail->now_s += seconds;
    trail->used_j += seconds * power_w;
    if (trail->window_s <= seconds * (1 + ROUNDING))
        return power_w;
    return trail->now_s < trail->window_s * (1 - ROUNDING) ? NAN
                                                           : trail_mean_w(trail, trail->window_s);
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
    *allowance = (struct allowance){.terms = terms, .trail.window_s = terms.window_s};
}

double allowance_judge(struct allowance *allowance, double seconds, double power_w)
{
    double level_w = trail_add(&allowance->trail, seconds, power_w);

    allowance->judged += !isnan(level_w);
    allowance->over += level_w > allowance->terms.budget_w * (1 + ROUNDING);
    return level_w;
}
