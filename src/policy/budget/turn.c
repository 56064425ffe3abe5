#include "policy/budget/turn.h"

#include <math.h>

#include "base/stats.h"

#define LEAST_TURN_S 1e-6
#define MOST_TURN_S 1e7
#define MOST_AMOUNT 1e15 /* of tokens, watts or a setting, so that no sum overflows */

static bool is_amount(double value)
{
    return value >= 0 && value <= MOST_AMOUNT;
}

bool turn_check(const struct turn *turn, struct error *error)
{
    if (!(turn->seconds >= LEAST_TURN_S && turn->seconds <= MOST_TURN_S))
        return refuse(error, "seconds must be from %g to %g", LEAST_TURN_S, MOST_TURN_S);
    if (!is_amount(turn->tokens))
        return refuse(error, "tokens must be from 0 to %g", MOST_AMOUNT);
    if (turn->readings < 1 || turn->readings > TURN_READINGS_MAX || !turn->power_w)
        return refuse(error, "power_w must list from 1 to %d readings", TURN_READINGS_MAX);
    for (int i = 0; i < turn->readings; i++)
        if (!is_amount(turn->power_w[i]))
            return refuse(error, "reading %d of power_w is not a power in watts", i + 1);
    return true;
}

double turn_mean_w(const struct turn *turn)
{
    double sum_w = 0;

    for (int i = 0; i < turn->readings; i++)
        sum_w += turn->power_w[i];
    return sum_w / turn->readings;
}

int turn_levels(const struct turn *turn, double window_s, float *levels_w, int most)
{
    int readings = turn->readings, count = min_int(readings, most), written = 0;
    int span = (int)clamp(round(window_s / turn->seconds * readings), 1, readings);
    double sum_w = 0;

    for (int i = readings - span; i < readings; i++)
        sum_w += turn->power_w[i];
    for (int i = 0; i < readings; i++) {
        sum_w += turn->power_w[i] - turn->power_w[(i + readings - span) % readings];
        if ((long)(i + 1) * count / readings > written)
            levels_w[written++] = (float)(span > 1 ? sum_w / span : turn->power_w[i]);
    }
    return count;
}

bool choices_make(const double *values, int count, struct choices *choices, struct error *error)
{
    if (count < 1 || count > SETTINGS_MAX || !values)
        return refuse(error, "there must be from 1 to %d settings", SETTINGS_MAX);
    *choices = (struct choices){.count = count};
    for (int i = 0; i < count; i++) {
        if (!is_amount(values[i]))
            return refuse(error, "a setting must be from 0 to %g", MOST_AMOUNT);
        choices->values[i] = values[i];
    }
    sort_ascending(choices->values, count);
    for (int i = 1; i < count; i++)
        if (choices->values[i] == choices->values[i - 1])
            return refuse(error, "the setting %g is given twice", choices->values[i]);
    return true;
}

int choices_find(const struct choices *choices, double value)
{
    for (int i = 0; i < choices->count; i++)
        if (choices->values[i] == value)
            return i;
    return -1;
}

void choices_add(struct choices *choices, double value)
{
    if (value > (choices->count ? choices->values[choices->count - 1] : 0) &&
        choices->count < SETTINGS_MAX)
        choices->values[choices->count++] = value;
}
