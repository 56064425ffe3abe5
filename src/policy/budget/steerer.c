/*
 * The default policy is an optimistic bandit under a constraint. Before each turn it works out the
 * share of readings that it can afford to have over budget, and shares its time between the two
 * settings that make the most tokens at that share. Settings are estimated optimistically, so they
 * get tried, and what that costs comes out of the share for later turns. Lower and long-unused
 * settings are tried too, since more is not always faster. Allowance that has been saved, less a
 * reserve, is spread over 40% of the run so far. The run may end after any turn, so a setting is
 * passed over if a turn at it could well cost more than has been saved.
 *
 * A setting is seen as its rate against its risk of exceeding the budget, since violations are what
 * is limited.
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

/* Nobody knows when the run will end, so what is saved is spent over a share of its length. */
#define SPEND_OVER 0.4
#define REPAY_OVER 0.1
#define LEAST_SPEND_TURNS 30
#define LEAST_REPAY_TURNS 15
#define RESERVE 0.9 /* in roots of the violations allowed so far */
#define RESERVE_SLACK 0.6

#define OVERSPEND_CHANCE 0.04 /* of a turn, beyond that of the safest setting */
#define TRAINED_OVERSPEND_CHANCE 0.003
#define SLOW_SHARE 0.6 /* of the best rate, below which a setting is not worth optimism */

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

static double find_affordable_risk(const struct steerer *steerer, double reserve)
{
    const struct allowance *allowance = &steerer->allowance;
    double allowed = allowance->terms.violations, left = allowance_left(allowance);
    double spare = left - reserve * sqrt(allowed * allowance->judged);
    double horizon =
        spare < 0
            ? greater(REPAY_OVER * allowance->judged, LEAST_REPAY_TURNS * steerer->turn_readings)
            : greater(SPEND_OVER * allowance->judged, LEAST_SPEND_TURNS * steerer->turn_readings);

    return greater(allowed + spare / horizon, 0);
}

/*
 * Spare allowance buys few tokens at a riskier setting, and a debt costs many at a safer one. So
 * the reserve may vary a little either way, where that lets the job stay at one setting.
 */
static int choose_by_blend(struct steerer *steerer, const struct setting_estimate *estimates)
{
    struct blend blend =
        blend_find(estimates, steerer->choices.count, find_affordable_risk(steerer, RESERVE));

    if (estimates[blend.risky].risk <= find_affordable_risk(steerer, RESERVE - RESERVE_SLACK))
        blend = (struct blend){.safe = blend.risky, .risky = blend.risky};
    else if (estimates[blend.safe].risk >= find_affordable_risk(steerer, RESERVE + RESERVE_SLACK))
        blend.risky_share = 0;

    steerer->risky_lead_s += (steerer->risky - steerer->risky_share) * steerer->turn_s;
    if (blend.risky_share == 0)
        steerer->risky_lead_s = 0;
    steerer->risky_share = blend.risky_share;
    steerer->risky = steerer->risky_lead_s + (0.5 - blend.risky_share) * steerer->turn_s < 0;
    return steerer->risky ? blend.risky : blend.safe;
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

/* A setting is estimated optimistically only while the allowance could pay for being wrong. */
static void limit_optimism(struct steerer *steerer, int setting, double room_w,
                           struct setting_estimate *estimate)
{
    struct arm *arm = &steerer->setting_stats.arms[setting];

    if (steerer->governed && (!arm_is_tried(arm) || arm_may_fit(arm, find_tolerance(steerer))))
        estimate->risk = 0;
    else if (arm_is_tried(arm) && arm_risk(arm, room_w).seen * steerer->turn_readings >
                                      allowance_left(&steerer->allowance))
        estimate->risk = arm_risk(arm, room_w).seen;
}

/* To learn that a slow setting is no safer than a fast one that fits would cost many tokens. */
static void doubt_slow_settings(const struct steerer *steerer, struct setting_estimate *estimates)
{
    double best_rate = 0;

    for (int i = 0; i < steerer->choices.count; i++)
        if (arm_is_tried(&steerer->setting_stats.arms[i]) &&
            estimates[i].risk <= steerer->allowance.terms.violations)
            best_rate = greater(best_rate, estimates[i].rate);
    for (int i = 0; i < steerer->choices.count && !steerer->governed; i++)
        if (estimates[i].rate < SLOW_SHARE * best_rate)
            estimates[i].risk = greater(estimates[i].risk, estimates[i].cautious_risk);
}

/* One unlucky turn must not rule out the setting below one that is overspending. */
static void keep_lower_setting_open(const struct steerer *steerer, int now,
                                    struct setting_estimate *estimates)
{
    if (now > 0 && allowance_left(&steerer->allowance) < 0 &&
        steerer->setting_stats.arms[now - 1].mean_w.count < CONFIRMING_TURNS)
        estimates[now - 1].risk = lesser(estimates[now - 1].risk, estimates[now].risk / 2);
}

/* Whether the next turn would leave the run in debt, if its violations are a Poisson count. */
static double find_overspend_chance(const struct steerer *steerer, double risk)
{
    const struct allowance *allowance = &steerer->allowance;
    double readings = steerer->turn_readings, expected = risk * readings;
    double left = allowance_left(allowance) + allowance->terms.violations * readings;
    double log_chance = -expected, within = exp(log_chance);

    if (left >= readings)
        return 0;
    for (int count = 1; count <= left; count++) {
        log_chance += log(expected / count);
        within += exp(log_chance);
    }
    return 1 - within;
}

/* Gives the wanted setting if the allowance should cover it, and otherwise the fastest that it
 * should. */
static int keep_within_savings(const struct steerer *steerer,
                               const struct setting_estimate *estimates, int wanted)
{
    double least_risk = 1, best_rate = 0;
    int best = wanted;

    for (int i = 0; i < steerer->choices.count; i++)
        least_risk = lesser(least_risk, estimates[i].cautious_risk);

    double most = OVERSPEND_CHANCE + find_overspend_chance(steerer, least_risk);
    if (steerer->governed ||
        find_overspend_chance(steerer, estimates[wanted].cautious_risk) <= most)
        return wanted;
    for (int i = 0; i < steerer->choices.count; i++)
        if (estimates[i].rate > best_rate &&
            find_overspend_chance(steerer, estimates[i].cautious_risk) <= most) {
            best = i;
            best_rate = estimates[i].rate;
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
    for (int i = 0; i <= last; i++)
        limit_optimism(steerer, i, room_w, &estimates[i]);
    doubt_slow_settings(steerer, estimates);
    keep_lower_setting_open(steerer, latest, estimates);
    return keep_within_savings(steerer, estimates, choose_by_blend(steerer, estimates));
}

/* A trained policy's choice stands only if what is left of the allowance would cover it. */
static bool may_risk(struct steerer *steerer, int setting)
{
    struct arm *arm = &steerer->setting_stats.arms[setting];
    double risk = arm_is_tried(arm) ? arm_risk(arm, find_room_w(steerer)).cautious : 1;

    return find_overspend_chance(steerer, risk) <= TRAINED_OVERSPEND_CHANCE;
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
