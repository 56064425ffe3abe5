/* A stored policy depends on these inputs, so a change to them needs a new version of its file. */
#include "policy/budget/policy.h"

#include <math.h>

#include "base/text.h"

#define POWER_GAIN 10 /* makes a tenth of the budget one unit */
#define INPUT_MAX 4
#define ALLOWANCE_TURNS 30

bool policy_check(const struct policy *policy, const struct menu *menu, struct error *error)
{
    bool same = policy->menu.count == menu->count;
    char list[MESSAGE_SIZE / 2] = "";

    for (int i = 0; i < policy->menu.count; i++) {
        same = same && policy->menu.values[i] == menu->values[i];
        TEXT_APPEND(list, "%s%g", i ? "," : "", policy->menu.values[i]);
    }
    return same || refuse(error, "the policy was trained for other settings: %s", list);
}

static double scale_power(double power_w, double against_w)
{
    return clamp(POWER_GAIN * (power_w / against_w - 1), -INPUT_MAX, INPUT_MAX);
}

double policy_scale_allowance(const struct allowance *allowance, int turn_readings)
{
    return tanh(allowance_left(allowance) /
                (1 + ALLOWANCE_TURNS * turn_readings * allowance->terms.violations));
}

void policy_observe(const struct menu *menu, double trained_w, const struct turn *turn,
                    const struct allowance *allowance, double inputs[static INPUTS])
{
    double budget_w = allowance->terms.budget_w, peak_w = 0, over = 0;

    for (int i = 0; i < turn->readings; i++) {
        peak_w = greater(peak_w, turn->power_w[i]);
        over += turn->power_w[i] > budget_w;
    }
    inputs[0] = 2.0 * menu_find(menu, turn->setting) / max_int(menu->count - 1, 1) - 1;
    inputs[1] = scale_power(turn_mean_w(turn), budget_w);
    inputs[2] = scale_power(peak_w, budget_w);
    inputs[3] = sqrt(over / turn->readings);
    inputs[4] = policy_scale_allowance(allowance, turn->readings);
    inputs[5] = scale_power(budget_w, trained_w);
}

int policy_choose(const struct policy *policy, const struct turn *turn,
                  const struct allowance *allowance)
{
    struct activations found;
    double inputs[INPUTS];
    int best = 0;

    policy_observe(&policy->menu, policy->terms.budget_w, turn, allowance, inputs);
    network_run(&policy->network, inputs, &found);
    for (int i = 1; i < policy->menu.count; i++)
        if (found.outputs[i] > found.outputs[best])
            best = i;
    return best;
}
