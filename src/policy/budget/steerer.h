/* Chooses a job's setting for each turn, to make the most tokens within a power budget. */
#pragma once

#include "policy/budget/allowance.h"
#include "policy/budget/diagnosis.h"
#include "policy/budget/policy.h"

struct steerer {
    struct menu menu;
    const struct policy *policy; /* NULL for the default one */
    bool governed;               /* clocks and limits will hold the budget wherever they can */
    struct allowance allowance;
    struct setting_stats setting_stats;

    int setting; /* for the next turn, as a place in the menu */
    struct diagnosis diagnosis;
    long overridden; /* choices of the trained policy */

    double turn_s, turn_readings; /* of the latest */
    double bold_share, bold_lead_s;
    bool bold;
};

/* The first setting is the lowest. A policy must outlive the steerer. */
bool steerer_open(struct steerer *steerer, const struct menu *menu, struct terms terms,
                  const struct policy *policy, struct error *error);

/* Says that a governor is at work. It is then safe to start from the job's own `setting`. */
void steerer_back(struct steerer *steerer, int setting);

/*
 * Learns from a turn, and chooses the next one's setting under `budget_w`, which is NAN if it has
 * not changed. A turn that is refused changes nothing.
 */
bool steerer_report(struct steerer *steerer, const struct turn *turn, double budget_w,
                    struct error *error);

static inline double steerer_setting(const struct steerer *steerer)
{
    return steerer->menu.values[steerer->setting];
}
