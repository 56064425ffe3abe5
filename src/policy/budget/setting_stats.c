#include "policy/budget/setting_stats.h"

#include <math.h>

#define TURN_FADE 0.95 /* what is left of a rate's weight after a turn at its setting */
#define IDLE_FADE 0.98 /* and after one at another */
#define OPTIMISM 0.8   /* in the root of a count, whose deviation is a half */

/* Readings are taken to have an exponential tail, which counts as so many readings. */
#define TAIL_LEVELS 60
#define LEAST_EXCESS 0.003 /* of the budget */

#define BUSY_POWER 1.15 /* times the mean */
#define BUSY_SHARE 0.1
enum { BUSY_REFITS = 3 };

enum { TURN_LEVELS_MAX = ARM_LEVELS / 4, INHERITED_LEVELS = 128 };

static struct tail find_tail(const struct arm *arm, double from_w)
{
    int count = (int)lesser((double)arm->levels, ARM_LEVELS), above = 0;
    double sum_w = 0;

    for (int i = 0; i < count; i++) {
        above += arm->levels_w[i] >= from_w;
        sum_w += greater(arm->levels_w[i] - from_w, 0);
    }
    above = max_int(above, 1);
    return (struct tail){from_w, (double)above / max_int(count, 1), sum_w / above};
}

static struct tail find_upper_tail(const struct arm *arm, struct tail tail)
{
    return find_tail(arm, tail.from_w + tail.excess_w);
}

/*
 * The tail is about the top fifth of the readings, so a job's quiet phases do not widen it. Many
 * readings far above the mean are of a busy phase and of the rise to it. Only the highest of those
 * say how much higher power may go.
 */
static void arm_fit_tail(struct arm *arm)
{
    struct tail tail = find_upper_tail(arm, find_tail(arm, arm->mean_w.mean));

    if (tail.from_w > BUSY_POWER * arm->mean_w.mean)
        for (int i = 0; i < BUSY_REFITS && tail.share >= BUSY_SHARE; i++)
            tail = find_upper_tail(arm, tail);
    arm->tail = tail;
}

/* `number` counts the turns at all settings. */
static void arm_learn(struct arm *arm, const struct turn *turn, double window_s, long number)
{
    double kept = TURN_FADE * pow(IDLE_FADE, (double)(number - arm->latest_turn - 1));
    float levels_w[TURN_LEVELS_MAX];
    int count = turn_levels(turn, window_s, levels_w, TURN_LEVELS_MAX);

    for (int i = 0; i < count; i++)
        arm->levels_w[arm->levels++ % ARM_LEVELS] = levels_w[i];
    if (arm->inherited)
        arm->mean_w = (struct tally){0};
    tally_add(&arm->mean_w, turn_mean_w(turn));
    arm->inherited = false;
    arm->tokens = kept * arm->tokens + turn->tokens;
    arm->seconds = kept * arm->seconds + turn->seconds;
    arm->turns = kept * arm->turns + 1;
    arm->latest_turn = number;
    arm->throttled = turn->throttled;
    arm_fit_tail(arm);
    arm->judged_w = 0;
}

static void arm_forget_power(struct arm *arm)
{
    for (int i = 0; i < ARM_LEVELS; i++)
        arm->levels_w[i] = 0;
    arm->levels = 0;
    arm->mean_w = (struct tally){0};
}

/* Few levels are kept, so that new ones soon outweigh them. */
static void arm_scale_power(struct arm *arm, double factor)
{
    int count = (int)lesser((double)arm->levels, INHERITED_LEVELS);
    float kept_w[INHERITED_LEVELS];

    for (int i = 0; i < count; i++)
        kept_w[i] = (float)factor * arm->levels_w[(arm->levels - count + i) % ARM_LEVELS];
    for (int i = 0; i < ARM_LEVELS; i++)
        arm->levels_w[i] = i < count ? kept_w[i] : 0;
    arm->levels = count;
    arm->mean_w.mean *= factor;
    arm->mean_w.squares *= square(factor);
    arm->inherited = true;
    arm_fit_tail(arm);
    arm->judged_w = 0;
}

static double find_tail_risk(struct tail tail, double budget_w)
{
    double excesses = (budget_w - tail.from_w) / greater(tail.excess_w, LEAST_EXCESS * budget_w);

    return lesser(tail.share * exp(-excesses), 1);
}

/* The count is about Poisson, so its root has the same deviation whatever its mean. */
struct risk arm_risk(struct arm *arm, double budget_w)
{
    double count = lesser((double)arm->levels, ARM_LEVELS);
    float bar_w = (float)budget_w;
    int over = 0;

    if (arm->judged_w == budget_w)
        return arm->risk;
    for (int i = 0; i < ARM_LEVELS; i++)
        over += arm->levels_w[i] > bar_w;
    arm->judged_w = budget_w;
    arm->risk = (struct risk){over / count, square(greater(sqrt(over) - OPTIMISM, 0)) / count,
                              (over + TAIL_LEVELS * find_tail_risk(arm->tail, budget_w)) /
                                  (count + TAIL_LEVELS)};
    return arm->risk;
}

/* A shift in power, in deviations of a turn's mean. */
#define SHIFT_SLACK 1
#define SHIFT_PROOF 8
#define SURPRISE 4
#define LEAST_DEVIATION 0.005
#define ASSUMED_DEVIATION 0.02
#define FAR_OFF 0.05 /* of power, besides being a surprise */
enum { STALE_TURNS = 32 };

#define RATE_NOISE_TURNS 16
#define USUAL_RATE_TURNS 256
#define CAUTION 0.1           /* the share of the cautious risk that an optimistic one includes */
#define DRIFT_PER_TURN 0.0004 /* by which an unused setting may have become faster */

/* From one setting to the next, before it has been tried. */
#define OPTIMISTIC_SPEEDUP 1.3
#define OPTIMISTIC_GAIN 1.02 /* of a lower setting, since less can be faster */
#define ASSUMED_GROWTH 1.08
#define FIRST_GROWTH 1.03 /* above the only one that has been tried, so that learning can start */
#define MOST_GROWTH 1.2
#define OPTIMISTIC_GROWTH 0.3 /* as a share of that expected, since power levels off */
enum { REACH = 2, TREND_STEPS = 3 };

/* How far a turn's power is from the setting's usual, in deviations. */
static double find_surprise(const struct arm *arm, double ratio)
{
    double deviation = arm->mean_w.count < 4 ? ASSUMED_DEVIATION
                                             : tally_deviation(&arm->mean_w) / arm->mean_w.mean;

    return clamp((ratio - 1) / greater(deviation, LEAST_DEVIATION), -SURPRISE, SURPRISE);
}

static bool shift_test_add(struct shift_test *test, double surprise, double ratio)
{
    test->evidence += surprise - SHIFT_SLACK;
    tally_add(&test->ratio, ratio);
    if (test->evidence <= 0)
        *test = (struct shift_test){0};
    return test->evidence > SHIFT_PROOF;
}

/*
 * A shift at one setting is taken to hold for the others. If one that has not been seen since,
 * or for long, proves far off, the job has changed in some other way, and all that is known of its
 * power is forgotten.
 */
static void watch_power(struct setting_stats *stats, struct arm *arm, double mean_w)
{
    double ratio = mean_w / arm->mean_w.mean, surprise = find_surprise(arm, ratio);

    if (arm->inherited || stats->turns - arm->latest_turn >= STALE_TURNS) {
        bool far_off = fabs(surprise) == SURPRISE && fabs(ratio - 1) > FAR_OFF;
        for (int i = 0; far_off && i < stats->count; i++)
            arm_forget_power(&stats->arms[i]);
        return;
    }
    bool risen = shift_test_add(&stats->rise, surprise, ratio);
    if (!shift_test_add(&stats->fall, -surprise, ratio) && !risen)
        return;
    for (int i = 0; i < stats->count; i++)
        arm_scale_power(&stats->arms[i], (risen ? stats->rise : stats->fall).ratio.mean);
    arm_forget_power(arm);
    stats->rise = stats->fall = (struct shift_test){0};
}

void setting_stats_learn(struct setting_stats *stats, int setting, const struct turn *turn,
                         double window_s)
{
    struct arm *arm = &stats->arms[setting];

    if (arm->mean_w.mean > 0)
        watch_power(stats, arm, turn_mean_w(turn));
    if (arm->tokens > 0) {
        double miss = lesser(square(turn->tokens / turn->seconds / arm_rate(arm) - 1), 1);
        stats->rate_noise += (miss - stats->rate_noise) / RATE_NOISE_TURNS;
    }
    arm_learn(arm, turn, window_s, ++stats->turns);
    stats->usual_rate += (turn->tokens / turn->seconds - stats->usual_rate) /
                         lesser((double)stats->turns, USUAL_RATE_TURNS);
}

/* The nearest tried setting from `from` on in a direction, or -1. */
static int find_tried(const struct setting_stats *stats, int from, int direction)
{
    for (int i = from; i >= 0 && i < stats->count; i += direction)
        if (arm_is_tried(&stats->arms[i]))
            return i;
    return -1;
}

/* The factor on power for each step from one tried setting to another, if there are two. */
static double find_growth(const struct setting_stats *stats, int low, int high)
{
    if (low < 0 || high < 0 || high == low || stats->arms[low].mean_w.mean <= 0)
        return ASSUMED_GROWTH;
    return clamp(
        pow(stats->arms[high].mean_w.mean / stats->arms[low].mean_w.mean, 1.0 / (high - low)), 1,
        MOST_GROWTH);
}

/* Growth over one step is mostly noise, and that over all of them misses where power levels off. */
static double find_growth_above(const struct setting_stats *stats, int highest)
{
    int lowest = find_tried(stats, 0, 1);
    int near = max_int(find_tried(stats, highest - TREND_STEPS, -1), lowest);

    return lesser(find_growth(stats, lowest, highest), find_growth(stats, near, highest));
}

static struct setting_estimate estimate_tried(struct setting_stats *stats, struct arm *arm,
                                              double budget_w)
{
    double uncertainty = sqrt(stats->rate_noise / arm->turns) +
                         expm1(DRIFT_PER_TURN * (double)(stats->turns - arm->latest_turn));
    struct risk risk = arm_risk(arm, budget_w);

    return (struct setting_estimate){arm_rate(arm) * (1 + uncertainty), risk.lower_bound,
                                     arm->mean_w.mean, risk.cautious};
}

/* An untried setting is estimated from a tried neighbour, with its power scaled. */
static struct setting_estimate estimate_untried(struct setting_stats *stats, int setting,
                                                double budget_w)
{
    int low = find_tried(stats, setting, -1), high = find_tried(stats, setting, 1);
    int like = low >= 0 && (high < 0 || setting - low <= high - setting) ? low : max_int(high, 0);
    struct arm *arm = &stats->arms[like];

    if (high < 0 && setting - low > REACH)
        return (struct setting_estimate){NAN, 1, INFINITY, 1};

    double growth = high < 0 ? find_growth_above(stats, low) : find_growth(stats, low, high);
    double factor = setting == 1 && high < 0 ? FIRST_GROWTH : pow(growth, setting - like);
    double hoped = lesser(factor, pow(factor, OPTIMISTIC_GROWTH));
    double rate = high < 0 ? arm_rate(arm) * pow(OPTIMISTIC_SPEEDUP, setting - low)
                           : arm_rate(&stats->arms[high]) * OPTIMISTIC_GAIN *
                                 pow(OPTIMISTIC_SPEEDUP, setting + 1 - high);
    double risk = arm_risk(arm, budget_w / hoped).lower_bound;

    return (struct setting_estimate){rate, risk, factor * arm->mean_w.mean,
                                     arm_risk(arm, budget_w / factor).cautious};
}

/* A few unlucky turns must not make a setting look more dangerous than a higher one. */
void setting_stats_estimate(struct setting_stats *stats, double budget_w,
                            struct setting_estimate *estimates)
{
    double risk_above = 1;

    for (int i = stats->count - 1; i >= 0; i--) {
        struct arm *arm = &stats->arms[i];
        struct setting_estimate estimate = arm_is_tried(arm) ? estimate_tried(stats, arm, budget_w)
                                                             : estimate_untried(stats, i, budget_w);

        estimate.cautious_risk = lesser(estimate.cautious_risk, risk_above);
        estimate.risk += CAUTION * estimate.cautious_risk;
        if (arm_is_tried(arm))
            risk_above = estimate.cautious_risk;
        estimates[i] = estimate;
    }
}

/*
 * A linear programme with one constraint, whose answer lies on the upper hull of rate against risk.
 * It is found by walking that hull from its safe end.
 */

/* Of settings that never break the budget the fastest is best; of those that do, the lowest. */
static bool is_safer(const struct setting_estimate *a, const struct setting_estimate *b)
{
    if (a->risk != b->risk)
        return a->risk < b->risk;
    return a->risk == 0 ? a->rate > b->rate : a->power_w < b->power_w;
}

static int find_safest(const struct setting_estimate *estimates, int count)
{
    int safest = -1;

    for (int i = 0; i < count; i++)
        if (!isnan(estimates[i].rate) &&
            (safest < 0 || is_safer(&estimates[i], &estimates[safest])))
            safest = i;
    return safest;
}

/* A share of violations that buys less than the same share of tokens is better saved. */
static struct blend find_edge(const struct setting_estimate *estimates, int count, int from)
{
    struct blend edge = {from, from, 0, estimates[from].rate};

    for (int i = 0; i < count; i++) {
        double added = estimates[i].risk - estimates[from].risk;
        if (added > 0 && estimates[i].rate - estimates[from].rate > edge.price * added)
            edge = (struct blend){from, i, 0, (estimates[i].rate - estimates[from].rate) / added};
    }
    return edge;
}

struct blend blend_find(const struct setting_estimate *estimates, int count, double risk)
{
    struct blend edge = find_edge(estimates, count, find_safest(estimates, count));

    while (edge.risky != edge.safe && estimates[edge.risky].risk <= risk)
        edge = find_edge(estimates, count, edge.risky);

    double spare = risk - estimates[edge.safe].risk;
    if (edge.risky != edge.safe && spare > 0)
        edge.risky_share = spare / (estimates[edge.risky].risk - estimates[edge.safe].risk);
    else
        edge.risky = edge.safe;
    return edge;
}
