/* Tells when no setting fits the budget, and whether that is because the lever is dead. */
#pragma once

#include "policy/budget/setting_stats.h"

enum { PROOF_TURNS = 2, PATIENT_TURNS = 4 };

enum steering_state {
    STEERING,
    NOTHING_FITS,
    LEVER_DEAD, /* and the budget binds, so the fastest setting is as good as any */
};

const char *steering_state_name(enum steering_state state);

/* A setting fits if its risk under this budget may well be within this. */
struct tolerance {
    double budget_w, risk;
};

struct diagnosis {
    enum steering_state state;
    char notice[MESSAGE_SIZE]; /* what that means for the user; empty while STEERING */
    bool fits;                 /* some setting may */
    int pressed; /* a low setting that draws too much, or has to be throttled; else -1 */
};

/* `latest` is the setting of the latest turn. */
void diagnose(struct setting_stats *setting_stats, const struct menu *menu, int latest,
              struct tolerance tolerance, struct diagnosis *diagnosis);

static inline bool arm_is_proven(const struct arm *arm)
{
    return !arm->inherited && arm->mean_w.count >= PROOF_TURNS;
}

static inline bool arm_may_fit(struct arm *arm, struct tolerance tolerance)
{
    return arm_is_tried(arm) && arm_risk(arm, tolerance.budget_w).hoped <= tolerance.risk;
}
