/* A trained policy: a network that scores each setting from what the last turn showed. */
#pragma once

#include "policy/budget/allowance.h"
#include "policy/budget/network.h"

struct policy {
    struct menu menu;
    struct terms terms; /* that it was trained for */
    struct network network;
};

/* Refuses a policy that was trained for other settings. */
bool policy_check(const struct policy *policy, const struct menu *menu, struct error *error);

/* The network's inputs, once `allowance` has judged the turn and holds the next one's budget. */
void policy_observe(const struct menu *menu, double trained_w, const struct turn *turn,
                    const struct allowance *allowance, double inputs[static INPUTS]);

/* What is left of the allowance, from -1 to 1, as the policy sees it. */
double policy_scale_allowance(const struct allowance *allowance, int turn_readings);

/* The place in the menu of the setting that scores best. */
int policy_choose(const struct policy *policy, const struct turn *turn,
                  const struct allowance *allowance);
