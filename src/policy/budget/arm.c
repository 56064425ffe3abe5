#include "policy/budget/arm.h"

#include <math.h>

#define TURN_FADE 0.95 /* what is left of a rate's weight after a turn at its setting */
#define IDLE_FADE 0.98 /* and after one at another */
#define OPTIMISM 1     /* two deviations of the root, since violations come in bursts */

enum { TURN_LEVELS_MAX = ARM_LEVELS / 4, INHERITED_LEVELS = 128 };

void arm_learn(struct arm *arm, const struct turn *turn, double window_s, long number)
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
    arm->judged_w = 0;
}

void arm_forget_power(struct arm *arm)
{
    for (int i = 0; i < ARM_LEVELS; i++)
        arm->levels_w[i] = 0;
    arm->levels = 0;
    arm->mean_w = (struct tally){0};
}

/* Few levels are kept, so that new ones soon outweigh them. */
void arm_scale_power(struct arm *arm, double factor)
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
    arm->judged_w = 0;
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
    arm->risk = (struct risk){over / count, square(greater(sqrt(over) - OPTIMISM, 0)) / count};
    return arm->risk;
}
