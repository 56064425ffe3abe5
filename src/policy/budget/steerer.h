/* Chooses a job's setting for each turn, to make the most tokens within a power budget. */
#pragma once

#include "policy/budget/setting_stats.h"
#include "policy/budget/trained_policy.h"

/* The diagnosis tells when no setting fits the budget, and whether the lever has no effect. */
enum steering_state {
    STEERING,
    NOTHING_FITS,
    LEVER_DEAD, /* and the budget binds, so the fastest setting is as good as any */
};

const char *steering_state_name(enum steering_state state);

struct diagnosis {
    enum steering_state state;
    char notice[MESSAGE_SIZE]; /* what that means for the user; empty while STEERING */
    bool fits;                 /* some setting may */
    int overloaded; /* a low setting that draws too much, or has to be throttled; else -1 */
};

struct steerer {
    struct choices choices;
    const struct policy *policy; /* NULL for the default one */
    bool governed;               /* clocks and limits will hold the budget wherever they can */
    struct allowance allowance;
    struct setting_stats setting_stats;

    int setting; /* for the next turn, as an index into the settings */
    struct diagnosis diagnosis;
    long overridden; /* choices of the trained policy */

    double turn_s, turn_readings; /* of the latest */
};

/* The first setting is the lowest. A policy must outlive the steerer. */
bool steerer_open(struct steerer *steerer, const struct choices *choices, struct terms terms,
                  const struct policy *policy, struct error *error);

/* Says that a governor holds the budget too. It is then safe to start from `setting`. */
void steerer_set_governed(struct steerer *steerer, int setting);

/*
 * Learns from a turn, and chooses the next one's setting under `budget_w`, which is NAN if it has
 * not changed. A turn that is refused changes nothing.
 */
bool steerer_report(struct steerer *steerer, const struct turn *turn, double budget_w,
                    struct error *error);

/* The same, for a job whose readings are all judged by an allowance that others spend too. */
bool steerer_report_judged(struct steerer *steerer, const struct turn *turn,
                           const struct allowance *allowance, struct error *error);

static inline double steerer_setting(const struct steerer *steerer)
{
    return steerer->choices.values[steerer->setting];
}
