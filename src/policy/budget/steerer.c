/*
 * The default policy is an optimistic bandit under a constraint. Before each turn it works out the
 * share of readings that it can afford to have over budget, and shares its time between the two
 * settings that make the most tokens at that share. Settings get the benefit of the doubt, so they
 * are tried; what that costs comes out of the share for later turns.
 */
#include "policy/budget/steerer.h"

#include <math.h>
#include <string.h>

#include "policy/budget/blend.h"
#include "policy/levers.h"

/* Nobody knows when the run will end, so what is saved is spent over a share of its length. */
#define SPEND_OVER 0.3
#define REPAY_OVER 0.1
#define LEAST_SPEND_TURNS 30
#define LEAST_REPAY_TURNS 15
#define RESERVE 0.9 /* in roots of the violations allowed so far */
#define GIVE 0.5
#define KEPT_BACK 0.015 /* of them, for what optimism overspends */

#define GOVERNED_RISK 0.1 /* up to which violations are the governor's to mend */
#define WINDOW_GAIN 3     /* how boldly room in a long window is used */

enum { RETRY_TURNS = 64 };

bool steerer_open(struct steerer *steerer, const struct menu *menu, struct terms terms,
                  const struct policy *policy, struct error *error)
{
    if (!terms_check(terms, error) || (policy && !policy_check(policy, menu, error)))
        return false;
    memset(steerer, 0, sizeof *steerer);
    steerer->menu = *menu;
    steerer->policy = policy;
    steerer->setting_stats.count = menu->count;
    allowance_open(&steerer->allowance, terms);
    return true;
}

void steerer_back(struct steerer *steerer, int setting)
{
    steerer->governed = true;
    steerer->setting = setting;
}

/* What the next turn may draw. In a window longer than a turn, the turns before it count too. */
static double find_room_w(const struct steerer *steerer)
{
    const struct allowance *allowance = &steerer->allowance;
    double budget_w = allowance->terms.budget_w;
    double before_s = lesser(allowance->terms.window_s - steerer->turn_s, allowance->trail.now_s);

    if (before_s <= 0)
        return budget_w;
    double spare_w = budget_w - trail_mean_w(&allowance->trail, before_s);
    double turns = before_s / steerer->turn_s;
    return greater(budget_w + spare_w * (spare_w > 0 ? lesser(turns, WINDOW_GAIN) : turns), 1e-9);
}

static double find_affordable_risk(const struct steerer *steerer, double reserve)
{
    const struct allowance *allowance = &steerer->allowance;
    double allowed = allowance->terms.violations, left = allowance_left(allowance);
    double spare = left - reserve * sqrt(allowed * allowance->judged) -
                   KEPT_BACK * allowed * allowance->judged;
    double horizon =
        spare < 0
            ? greater(REPAY_OVER * allowance->judged, LEAST_REPAY_TURNS * steerer->turn_readings)
            : greater(SPEND_OVER * allowance->judged, LEAST_SPEND_TURNS * steerer->turn_readings);

    return greater(allowed + spare / horizon, 0);
}

/*
 * Savings buy few tokens at a bolder setting, and debts cost many at a safer one. So the reserve
 * gives a little either way, where that lets the job stay at one setting.
 */
static int choose_by_blend(struct steerer *steerer, const struct prospect *prospects)
{
    struct blend blend =
        blend_find(prospects, steerer->menu.count, find_affordable_risk(steerer, RESERVE));

    if (prospects[blend.bold].risk <= find_affordable_risk(steerer, RESERVE - GIVE))
        blend = (struct blend){.safe = blend.bold, .bold = blend.bold};
    else if (prospects[blend.safe].risk >= find_affordable_risk(steerer, RESERVE + GIVE))
        blend.bold_share = 0;

    steerer->bold_lead_s += (steerer->bold - steerer->bold_share) * steerer->turn_s;
    if (blend.bold_share == 0)
        steerer->bold_lead_s = 0;
    steerer->bold_share = blend.bold_share;
    steerer->bold = steerer->bold_lead_s + (0.5 - blend.bold_share) * steerer->turn_s < 0;
    return steerer->bold ? blend.bold : blend.safe;
}

static struct tolerance find_tolerance(const struct steerer *steerer)
{
    struct terms terms = steerer->allowance.terms;

    return (struct tolerance){terms.budget_w,
                              greater(terms.violations, steerer->governed ? GOVERNED_RISK : 0)};
}

static int find_fastest(const struct prospect *prospects, int count)
{
    int fastest = count - 1;

    for (int i = 0; i < count; i++)
        if (prospects[i].rate > prospects[fastest].rate)
            fastest = i;
    return fastest;
}

static int find_closest(struct steerer *steerer)
{
    double budget_w = steerer->allowance.terms.budget_w;
    struct arm *arms = steerer->setting_stats.arms;
    int closest = 0;

    for (int i = 1; i < steerer->menu.count; i++)
        if (arm_is_proven(&arms[i]) && arms[i].mean_w.mean < arms[closest].mean_w.mean &&
            arm_risk(&arms[i], budget_w).seen <= arm_risk(&arms[closest], budget_w).seen)
            closest = i;
    return closest;
}

/* Both ends of the lever are tried, to see whether it works at all. */
static int choose_without_fit(struct steerer *steerer, const struct prospect *prospects)
{
    const struct setting_stats *setting_stats = &steerer->setting_stats;
    const struct arm *lowest = setting_stats->arms,
                     *highest = &setting_stats->arms[setting_stats->count - 1];
    bool may_match = !arm_is_tried(highest) || highest->inherited ||
                     highest->mean_w.mean < (1 + 2 * LEAST_AUTHORITY) * lowest->mean_w.mean;

    if (lowest->inherited || lowest->mean_w.count < PATIENT_TURNS ||
        setting_stats->turns - lowest->latest_turn >= RETRY_TURNS)
        return 0;
    if (may_match && !arm_is_proven(highest))
        return setting_stats->count - 1;
    return steerer->diagnosis.state == LEVER_DEAD ? find_fastest(prospects, setting_stats->count)
                                                  : find_closest(steerer);
}

/* A setting gets the benefit of the doubt only while the allowance could pay for being wrong. */
static void temper(struct steerer *steerer, int setting, double room_w, struct prospect *prospect)
{
    struct arm *arm = &steerer->setting_stats.arms[setting];

    if (steerer->governed && (!arm_is_tried(arm) || arm_may_fit(arm, find_tolerance(steerer))))
        prospect->risk = 0;
    else if (arm_is_tried(arm) && arm_risk(arm, room_w).seen * steerer->turn_readings >
                                      allowance_left(&steerer->allowance))
        prospect->risk = arm_risk(arm, room_w).seen;
}

/* An unlucky turn must not close the way down from a setting that runs up debt. */
static void forgive(const struct steerer *steerer, int now, struct prospect *prospects)
{
    if (now > 0 && allowance_left(&steerer->allowance) < 0 &&
        steerer->setting_stats.arms[now - 1].mean_w.count < PATIENT_TURNS)
        prospects[now - 1].risk = lesser(prospects[now - 1].risk, prospects[now].risk / 2);
}

static int choose(struct steerer *steerer, int latest)
{
    struct prospect prospects[SETTINGS_MAX];
    double room_w = find_room_w(steerer);
    const struct diagnosis *diagnosis = &steerer->diagnosis;
    int last = steerer->menu.count - 1;

    diagnose(&steerer->setting_stats, &steerer->menu, latest, find_tolerance(steerer),
             &steerer->diagnosis);
    setting_stats_foresee(&steerer->setting_stats, room_w, prospects);
    if (!diagnosis->fits)
        return choose_without_fit(steerer, prospects);
    if (steerer->governed && diagnosis->pressed >= 0 &&
        !arm_is_proven(&steerer->setting_stats.arms[last]))
        return last;
    for (int i = 0; i <= last; i++)
        temper(steerer, i, room_w, &prospects[i]);
    forgive(steerer, latest, prospects);
    return choose_by_blend(steerer, prospects);
}

/* A trained policy's choice stands only if what is left of the allowance would cover it. */
static bool may_risk(struct steerer *steerer, int setting)
{
    struct arm *arm = &steerer->setting_stats.arms[setting];
    double risk = arm_is_tried(arm) ? arm_risk(arm, find_room_w(steerer)).seen : 1;
    double expected = risk * steerer->turn_readings;

    return risk == 0 || allowance_left(&steerer->allowance) >=
                            lesser(expected + 3 * sqrt(expected), steerer->turn_readings);
}

bool steerer_report(struct steerer *steerer, const struct turn *turn, double budget_w,
                    struct error *error)
{
    struct allowance *allowance = &steerer->allowance;
    struct terms terms = allowance->terms;
    int setting = menu_find(&steerer->menu, turn->setting);

    if (!isnan(budget_w))
        terms.budget_w = budget_w;
    if (setting < 0)
        return refuse(error, "%g is not one of the settings", turn->setting);
    if (!turn_check(turn, error) || !terms_check(terms, error))
        return false;

    for (int i = 0; i < turn->readings; i++)
        allowance_judge(allowance, turn->seconds / turn->readings, turn->power_w[i]);
    allowance->terms = terms;
    setting_stats_learn(&steerer->setting_stats, setting, turn, terms.window_s);
    steerer->turn_s = turn->seconds;
    steerer->turn_readings = turn->readings;
    steerer->setting = choose(steerer, setting);
    if (!steerer->policy)
        return true;

    int wish = policy_choose(steerer->policy, turn, allowance);
    if (steerer->diagnosis.state == STEERING && may_risk(steerer, wish))
        steerer->setting = wish;
    steerer->overridden += steerer->setting != wish;
    return true;
}
