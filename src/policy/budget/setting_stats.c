#include "policy/budget/setting_stats.h"

#include <math.h>

/* A shift in power, in deviations of a turn's mean. */
#define SHIFT_SLACK 1
#define SHIFT_PROOF 8
#define SURPRISE 4
#define LEAST_DEVIATION 0.005
#define ASSUMED_DEVIATION 0.02
#define FAR_OFF 0.05 /* of power, besides being a surprise */
enum { STALE_TURNS = 32 };

#define RATE_NOISE_TURNS 16
#define DOUBT_PER_TURN 0.0004 /* by which an unused setting may have become faster */

/* From one setting to the next, before it has been tried. */
#define HOPED_SPEEDUP 1.3
#define HOPED_GAIN 1.02 /* of a lower setting, since less can be faster */
#define ASSUMED_GROWTH 1.08
#define MOST_GROWTH 1.2
enum { REACH = 2 };

/* How far a turn's power is from the setting's usual, in deviations. */
static double find_surprise(const struct arm *arm, double ratio)
{
    double deviation = arm->mean_w.count < 4 ? ASSUMED_DEVIATION
                                             : tally_deviation(&arm->mean_w) / arm->mean_w.mean;

    return clamp((ratio - 1) / greater(deviation, LEAST_DEVIATION), -SURPRISE, SURPRISE);
}

static bool suspect(struct suspicion *suspicion, double surprise, double ratio)
{
    suspicion->evidence += surprise - SHIFT_SLACK;
    tally_add(&suspicion->ratio, ratio);
    if (suspicion->evidence <= 0)
        *suspicion = (struct suspicion){0};
    return suspicion->evidence > SHIFT_PROOF;
}

/*
 * A shift at one setting is taken to hold for the others. If one that has not been seen since,
 * or for long, proves far off, the job has changed in some other way, and all that is known of its
 * power is forgotten.
 */
static void watch_power(struct setting_stats *setting_stats, struct arm *arm, double mean_w)
{
    double ratio = mean_w / arm->mean_w.mean, surprise = find_surprise(arm, ratio);

    if (arm->inherited || setting_stats->turns - arm->latest_turn >= STALE_TURNS) {
        bool far_off = fabs(surprise) == SURPRISE && fabs(ratio - 1) > FAR_OFF;
        for (int i = 0; far_off && i < setting_stats->count; i++)
            arm_forget_power(&setting_stats->arms[i]);
        return;
    }
    bool risen = suspect(&setting_stats->rise, surprise, ratio);
    if (!suspect(&setting_stats->fall, -surprise, ratio) && !risen)
        return;
    for (int i = 0; i < setting_stats->count; i++)
        arm_scale_power(&setting_stats->arms[i],
                        (risen ? setting_stats->rise : setting_stats->fall).ratio.mean);
    arm_forget_power(arm);
    setting_stats->rise = setting_stats->fall = (struct suspicion){0};
}

void setting_stats_learn(struct setting_stats *setting_stats, int setting, const struct turn *turn,
                         double window_s)
{
    struct arm *arm = &setting_stats->arms[setting];

    if (arm->mean_w.mean > 0)
        watch_power(setting_stats, arm, turn_mean_w(turn));
    if (arm->tokens > 0) {
        double miss = lesser(square(turn->tokens / turn->seconds / arm_rate(arm) - 1), 1);
        setting_stats->rate_noise += (miss - setting_stats->rate_noise) / RATE_NOISE_TURNS;
    }
    arm_learn(arm, turn, window_s, ++setting_stats->turns);
}

/* The nearest tried setting from `from` on in a direction, or -1. */
static int find_tried(const struct setting_stats *setting_stats, int from, int direction)
{
    for (int i = from; i >= 0 && i < setting_stats->count; i += direction)
        if (arm_is_tried(&setting_stats->arms[i]))
            return i;
    return -1;
}

/* The factor on power for each step from one tried setting to another; either may be -1. */
static double find_growth(const struct setting_stats *setting_stats, int low, int high)
{
    if (low < 0 || high < 0 || setting_stats->arms[low].mean_w.mean <= 0)
        return ASSUMED_GROWTH;
    return clamp(pow(setting_stats->arms[high].mean_w.mean / setting_stats->arms[low].mean_w.mean,
                     1.0 / (high - low)),
                 1, MOST_GROWTH);
}

static struct prospect foresee_tried(struct setting_stats *setting_stats, struct arm *arm,
                                     double budget_w)
{
    double doubt = sqrt(setting_stats->rate_noise / arm->turns) +
                   expm1(DOUBT_PER_TURN * (double)(setting_stats->turns - arm->latest_turn));

    return (struct prospect){arm_rate(arm) * (1 + doubt), arm_risk(arm, budget_w).hoped,
                             arm->mean_w.mean};
}

/* It is taken for a neighbour with its power scaled. */
static struct prospect foresee_untried(struct setting_stats *setting_stats, int setting,
                                       double budget_w)
{
    int low = find_tried(setting_stats, setting, -1), high = find_tried(setting_stats, setting, 1);
    int like = low >= 0 && (high < 0 || setting - low <= high - setting) ? low : max_int(high, 0);
    double growth = high < 0
                        ? find_growth(setting_stats, find_tried(setting_stats, low - 1, -1), low)
                    : low < 0 ? ASSUMED_GROWTH
                              : find_growth(setting_stats, low, high);
    double factor = pow(growth, setting - like);
    struct arm *arm = &setting_stats->arms[like];
    struct prospect prospect = {.risk = arm_risk(arm, budget_w / factor).seen,
                                .power_w = factor * arm->mean_w.mean};

    if (high >= 0)
        prospect.rate = arm_rate(&setting_stats->arms[high]) * HOPED_GAIN *
                        pow(HOPED_SPEEDUP, setting + 1 - high);
    else
        prospect.rate =
            setting - low > REACH ? NAN : arm_rate(arm) * pow(HOPED_SPEEDUP, setting - low);
    return prospect;
}

void setting_stats_foresee(struct setting_stats *setting_stats, double budget_w,
                           struct prospect *prospects)
{
    for (int i = 0; i < setting_stats->count; i++)
        prospects[i] = arm_is_tried(&setting_stats->arms[i])
                           ? foresee_tried(setting_stats, &setting_stats->arms[i], budget_w)
                           : foresee_untried(setting_stats, i, budget_w);
}
