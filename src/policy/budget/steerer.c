/*
 * The default policy is an optimistic bandit under a constraint. A setting's risk is the share of
 * its readings that exceed the budget. Each turn goes to the setting whose rate is highest after
 * paying a price for that risk. The price falls as allowance is saved and rises as it is spent, so
 * savings settle wherever the run breaks even: high if the next faster setting gains little, and
 * low if the next safer one loses much. Settings are estimated optimistically, so they get tried.
 * Lower and long-unused settings are tried too, since more is not always faster.
 *
 * The run may end after any turn, so a setting is passed over if a turn at it could well cost more
 * than has been saved. One that seems to fit the budget is exempt. Its violations come at random
 * and it repays them by itself, whereas a job that has spikes at every setting would have to run
 * very slowly to avoid them.
 */
#include "policy/budget/steerer.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "policy/levers.h"

enum { PROOF_TURNS = 2, CONFIRMING_TURNS = 4 };

static bool arm_is_proven(const struct arm *arm)
{
    return !arm->inherited && arm->mean_w.count >= PROOF_TURNS;
}

/* A setting may fit if its risk could well be within the tolerated share of violations. */
static bool arm_may_fit(struct arm *arm, struct terms tolerance)
{
    return arm_is_tried(arm) &&
           arm_risk(arm, tolerance.budget_w).lower_bound <= tolerance.violations;
}

const char *steering_state_name(enum steering_state state)
{
    static const char *const names[] = {
        [STEERING] = "steering", [NOTHING_FITS] = "nothing-fits", [LEVER_DEAD] = "lever-dead"};

    return names[state];
}

static bool may_any_fit(struct setting_stats *stats, struct terms tolerance)
{
    for (int i = 0; i < stats->count; i++)
        if (arm_may_fit(&stats->arms[i], tolerance))
            return true;
    return stats->arms[0].mean_w.count < PROOF_TURNS;
}

static int find_overloaded(struct arm *arms, const struct choices *choices, int latest,
                           struct terms tolerance)
{
    if (arms[latest].throttled && arms[max_int(latest - 1, 0)].throttled &&
        arms[latest].mean_w.count >= CONFIRMING_TURNS &&
        2 * choices->values[latest] <= choices->values[choices->count - 1])
        return latest;
    return choices->count > 1 && arm_is_tried(arms) && !arm_may_fit(arms, tolerance) ? 0 : -1;
}

static bool draw_the_same(const struct arm *low, const struct arm *high)
{
    return arm_is_proven(low) && arm_is_proven(high) &&
           fabs(high->mean_w.mean - low->mean_w.mean) <= LEAST_AUTHORITY * high->mean_w.mean;
}

/* `latest` is the setting of the latest turn. */
static void diagnose(struct setting_stats *stats, const struct choices *choices, int latest,
                     struct terms tolerance, struct diagnosis *diagnosis)
{
    struct arm *arms = stats->arms;
    int low = find_overloaded(arms, choices, latest, tolerance), last = choices->count - 1;

    *diagnosis = (struct diagnosis){.fits = may_any_fit(stats, tolerance), .overloaded = low};
    if (low >= 0 && draw_the_same(&arms[low], &arms[last])) {
        diagnosis->state = LEVER_DEAD;
        text_format(diagnosis->notice, sizeof diagnosis->notice,
                    "the lever does not move power: the job draws %.0f W at %g and %.0f W at %g",
                    arms[low].mean_w.mean, choices->values[low], arms[last].mean_w.mean,
                    choices->values[last]);
    } else if (!diagnosis->fits) {
        diagnosis->state = NOTHING_FITS;
        text_format(diagnosis->notice, sizeof diagnosis->notice,
                    "no setting fits %g W: at the lowest, %g, %.3g%% of readings exceed it",
                    tolerance.budget_w, choices->values[0],
                    100 * arm_risk(arms, tolerance.budget_w).seen);
    }
}

/* Prices are in units of the job's usual rate, for a risk equal to the allowed share. */
#define USUAL_PRICE 0.6 /* with nothing to spare */
#define MOST_PRICE 30
#define LEAST_PRICED_SHARE 1e-4

/* In deviations of the count of violations, had the run kept exactly to the allowed share. */
#define RESERVE 0.3
#define PRICE_SCALE 0.4 /* the savings that lower the price by a factor of e */
#define PATIENCE 0.5    /* how far into the reserve a setting keeps the benefit of the doubt */

#define GRACE 2 /* readings, since a debt of so few says nothing about a setting */

#define OVERSPEND_CHANCE 0.02 /* of a turn, beyond that of the safest setting */
#define TRAINED_OVERSPEND_CHANCE 0.003
#define MODEST_RISK 8 /* times the allowed share */
#define HOPELESS_RISK 0.5

#define GOVERNED_RISK 0.1 /* up to which the governor is left to prevent violations */
#define WINDOW_GAIN 3     /* how quickly room in a long window is used */

enum { RETRY_TURNS = 64 };

bool steerer_open(struct steerer *steerer, const struct choices *choices, struct terms terms,
                  const struct policy *policy, struct error *error)
{
    if (!terms_check(terms, error) || (policy && !policy_check(policy, choices, error)))
        return false;
    memset(steerer, 0, sizeof *steerer);
    steerer->choices = *choices;
    steerer->policy = policy;
    steerer->setting_stats.count = choices->count;
    allowance_open(&steerer->allowance, terms);
    return true;
}

void steerer_set_governed(struct steerer *steerer, int setting)
{
    steerer->governed = true;
    steerer->setting = setting;
}

/* What the next turn may draw. In a window longer than a turn, the turns before it count too. */
static double find_room_w(const struct steerer *steerer)
{
    const struct allowance *allowance = &steerer->allowance;
    double budget_w = allowance->terms.budget_w;
    double before_s = lesser(allowance->terms.window_s - steerer->turn_s, allowance->history.now_s);

    if (before_s <= 0)
        return budget_w;
    double spare_w = budget_w - power_history_mean_w(&allowance->history, before_s);
    double turns = before_s / steerer->turn_s;
    return greater(budget_w + spare_w * (spare_w > 0 ? lesser(turns, WINDOW_GAIN) : turns), 1e-9);
}

/* The allowance that is left beyond the reserve, in deviations. */
static double find_spare(const struct allowance *allowance)
{
    double allowed = allowance->terms.violations * allowance->judged;

    return (allowance_left(allowance) + GRACE - RESERVE * sqrt(allowed)) /
           sqrt(allowed + square(GRACE));
}

/* The rate that a whole unit of risk must buy. If it buys less than the job makes, it is saved. */
static double find_price(const struct steerer *steerer)
{
    const struct allowance *allowance = &steerer->allowance;
    double price = lesser(USUAL_PRICE * exp(-find_spare(allowance) / PRICE_SCALE), MOST_PRICE);

    return steerer->setting_stats.usual_rate *
           greater(price / greater(allowance->terms.violations, LEAST_PRICED_SHARE), 1);
}

static struct terms find_tolerance(const struct steerer *steerer)
{
    struct terms terms = steerer->allowance.terms;

    terms.violations = greater(terms.violations, steerer->governed ? GOVERNED_RISK : 0);
    return terms;
}

static int find_fastest(const struct setting_estimate *estimates, int count)
{
    int fastest = count - 1;

    for (int i = 0; i < count; i++)
        if (estimates[i].rate > estimates[fastest].rate)
            fastest = i;
    return fastest;
}

static int find_closest(struct steerer *steerer)
{
    double budget_w = steerer->allowance.terms.budget_w;
    struct arm *arms = steerer->setting_stats.arms;
    int closest = 0;

    for (int i = 1; i < steerer->choices.count; i++)
        if (arm_is_proven(&arms[i]) && arms[i].mean_w.mean < arms[closest].mean_w.mean &&
            arm_risk(&arms[i], budget_w).seen <= arm_risk(&arms[closest], budget_w).seen)
            closest = i;
    return closest;
}

/* Both ends of the lever are tried, to see whether it works at all. */
static int choose_without_fit(struct steerer *steerer, const struct setting_estimate *estimates)
{
    const struct setting_stats *stats = &steerer->setting_stats;
    const struct arm *lowest = stats->arms, *highest = &stats->arms[stats->count - 1];
    bool may_match = !arm_is_tried(highest) || highest->inherited ||
                     highest->mean_w.mean < (1 + 2 * LEAST_AUTHORITY) * lowest->mean_w.mean;

    if (lowest->inherited || lowest->mean_w.count < CONFIRMING_TURNS ||
        stats->turns - lowest->latest_turn >= RETRY_TURNS)
        return 0;
    if (may_match && !arm_is_proven(highest))
        return stats->count - 1;
    return steerer->diagnosis.state == LEVER_DEAD ? find_fastest(estimates, stats->count)
                                                  : find_closest(steerer);
}

/* Whether a setting has had readings enough to expect a violation at the allowed share. */
static bool is_known(const struct steerer *steerer, int setting)
{
    double readings = (double)steerer->setting_stats.arms[setting].levels;

    return readings * steerer->allowance.terms.violations >= 1;
}

static bool seems_to_fit(struct steerer *steerer, int setting, double room_w)
{
    struct terms terms = steerer->allowance.terms;

    terms.budget_w = room_w;
    return is_known(steerer, setting) && arm_may_fit(&steerer->setting_stats.arms[setting], terms);
}

/*
 * To learn that a slower setting is no safer than one that fits would cost many tokens, so those
 * get no optimism. Once savings run low, the faster one loses the benefit of the doubt.
 */
static void doubt_slower_settings(struct steerer *steerer, double room_w,
                                  struct setting_estimate *estimates)
{
    double allowed = steerer->allowance.terms.violations, best_rate = 0;
    bool is_patient = find_spare(&steerer->allowance) >= -PATIENCE;

    for (int i = 0; i < steerer->choices.count; i++)
        if (seems_to_fit(steerer, i, room_w) &&
            (is_patient || estimates[i].cautious_risk <= allowed))
            best_rate = greater(best_rate, estimates[i].rate);
    for (int i = 0; i < steerer->choices.count; i++)
        if (estimates[i].rate < best_rate)
            estimates[i].risk = greater(estimates[i].risk, estimates[i].cautious_risk);
}

/* Whether the next turn would overdraw the allowance and `credit`, as a Poisson count. */
static double find_overspend_chance(const struct steerer *steerer, double risk, double credit)
{
    const struct allowance *allowance = &steerer->allowance;
    double readings = steerer->turn_readings, expected = risk * readings;
    double left = allowance_left(allowance) + allowance->terms.violations * readings + credit;
    double log_chance = -expected, within = exp(log_chance);

    if (left >= readings)
        return 0;
    for (int count = 1; count <= left; count++) {
        log_chance += log(expected / count);
        within += exp(log_chance);
    }
    return 1 - within;
}

/*
 * A job with spikes at every setting saves too slowly to pay for trying the next, so it may borrow
 * a little to try one of modest risk. A riskier try must be saved for twice over.
 */
static double find_credit(const struct steerer *steerer, int setting, double risk)
{
    if (is_known(steerer, setting))
        return 0;
    if (risk > MODEST_RISK * steerer->allowance.terms.violations)
        return -risk * steerer->turn_readings;
    return lesser(steerer->allowance.over / 2, GRACE);
}

/*
 * Rules out each setting whose next turn could well cost more than has been saved. If all are far
 * over the budget, their risks no longer tell them apart, and only the lowest is left.
 */
static void keep_within_savings(struct steerer *steerer, double room_w,
                                struct setting_estimate *estimates)
{
    double least_risk = 1;

    for (int i = 0; i < steerer->choices.count; i++)
        least_risk = lesser(least_risk, estimates[i].cautious_risk);

    if (least_risk > HOPELESS_RISK) {
        for (int i = 1; i < steerer->choices.count; i++)
            estimates[i].rate = NAN;
        return;
    }

    double most = OVERSPEND_CHANCE + find_overspend_chance(steerer, least_risk, 0);
    for (int i = 0; i < steerer->choices.count; i++)
        if (!isnan(estimates[i].rate) && !seems_to_fit(steerer, i, room_w) &&
            find_overspend_chance(steerer, estimates[i].cautious_risk,
                                  find_credit(steerer, i, estimates[i].cautious_risk)) > most)
            estimates[i].rate = NAN;
}

/* The governor prevents the violations of any setting that is not far over the budget. */
static void rely_on_governor(struct steerer *steerer, struct setting_estimate *estimates)
{
    struct arm *arms = steerer->setting_stats.arms;

    for (int i = 0; i < steerer->choices.count; i++)
        if (!arm_is_tried(&arms[i]) || arm_may_fit(&arms[i], find_tolerance(steerer)))
            estimates[i].risk = 0;
}

static int choose_by_price(const struct steerer *steerer, const struct setting_estimate *estimates)
{
    double price = find_price(steerer), best_worth = -INFINITY;
    int best = 0;

    for (int i = 0; i < steerer->choices.count; i++) {
        double worth = estimates[i].rate - price * estimates[i].risk;
        if (worth > best_worth) {
            best = i;
            best_worth = worth;
        }
    }
    return best;
}

static int choose(struct steerer *steerer, int latest)
{
    struct setting_estimate estimates[SETTINGS_MAX];
    double room_w = find_room_w(steerer);
    const struct diagnosis *diagnosis = &steerer->diagnosis;
    int last = steerer->choices.count - 1;

    diagnose(&steerer->setting_stats, &steerer->choices, latest, find_tolerance(steerer),
             &steerer->diagnosis);
    setting_stats_estimate(&steerer->setting_stats, room_w, estimates);
    if (!diagnosis->fits)
        return choose_without_fit(steerer, estimates);
    if (steerer->governed && diagnosis->overloaded >= 0 &&
        !arm_is_proven(&steerer->setting_stats.arms[last]))
        return last;
    if (steerer->governed) {
        rely_on_governor(steerer, estimates);
    } else {
        doubt_slower_settings(steerer, room_w, estimates);
        keep_within_savings(steerer, room_w, estimates);
    }
    return choose_by_price(steerer, estimates);
}

/* A trained policy's choice stands only if what is left of the allowance would cover it. */
static bool may_risk(struct steerer *steerer, int setting)
{
    struct arm *arm = &steerer->setting_stats.arms[setting];
    double risk = arm_is_tried(arm) ? arm_risk(arm, find_room_w(steerer)).cautious : 1;

    return find_overspend_chance(steerer, risk, 0) <= TRAINED_OVERSPEND_CHANCE;
}

static bool check_turn(const struct steerer *steerer, const struct turn *turn, struct error *error)
{
    if (choices_find(&steerer->choices, turn->setting) < 0)
        return refuse(error, "%g is not one of the settings", turn->setting);
    return turn_check(turn, error);
}

static void learn_and_choose(struct steerer *steerer, const struct turn *turn)
{
    int setting = choices_find(&steerer->choices, turn->setting);

    setting_stats_learn(&steerer->setting_stats, setting, turn, steerer->allowance.terms.window_s);
    steerer->turn_s = turn->seconds;
    steerer->turn_readings = turn->readings;
    steerer->setting = choose(steerer, setting);
    if (!steerer->policy)
        return;

    int choice = policy_choose(steerer->policy, turn, &steerer->allowance);
    if (steerer->diagnosis.state == STEERING && may_risk(steerer, choice))
        steerer->setting = choice;
    steerer->overridden += steerer->setting != choice;
}

bool steerer_report(struct steerer *steerer, const struct turn *turn, double budget_w,
                    struct error *error)
{
    struct allowance *allowance = &steerer->allowance;
    struct terms terms = allowance->terms;

    if (!isnan(budget_w))
        terms.budget_w = budget_w;
    if (!check_turn(steerer, turn, error) || !terms_check(terms, error))
        return false;
    for (int i = 0; i < turn->readings; i++)
        allowance_judge(allowance, turn->seconds / turn->readings, turn->power_w[i]);
    allowance->terms = terms;
    learn_and_choose(steerer, turn);
    return true;
}

bool steerer_report_judged(struct steerer *steerer, const struct turn *turn,
                           const struct allowance *allowance, struct error *error)
{
    if (!check_turn(steerer, turn, error))
        return false;
    steerer->allowance = *allowance;
    learn_and_choose(steerer, turn);
    return true;
}
