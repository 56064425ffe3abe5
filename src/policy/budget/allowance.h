/* Judges a run's readings against its budget. The allowance is how many more may exceed it. */
#pragma once

#include "base/error.h"

enum { POWER_HISTORY_POINTS = 1024 };

/* The most that it takes to read a rise in power, ask for a lower setting and have that act. */
#define REACTION_S 0.5

/* For each window that is seen to be over, so many more may have been over unseen. */
#define UNSEEN_SHARE 0.25

/* The energy used up to each of the recent readings. */
struct power_history {
    double window_s; /* 0 takes each reading alone */
    double now_s, used_j;
    long points;
    struct energy_point {
        double at_s, used_j;
    } ring[POWER_HISTORY_POINTS];
};

/* Takes a reading that held for `seconds`. Returns the window's mean, or NAN until it is full. */
double power_history_add(struct power_history *history, double seconds, double power_w);

/* The energy used until a time within the window, and before `now_s`. */
double power_history_used_j(const struct power_history *history, double until_s);

/* The mean over the latest `span_s`, which is within the window, or over as much as there is. */
double power_history_mean_w(const struct power_history *history, double span_s);

struct terms {
    double budget_w;
    double violations; /* the share of readings that may exceed the budget */
    double window_s;
};

bool terms_check(struct terms terms, struct error *error);

struct allowance {
    struct terms terms; /* whose budget may change at any time */
    struct power_history history;
    double reading_s;                  /* the usual time between two */
    double earlier_w, earlier_until_s; /* the budget before a cut, and until when it is the judge */
    double judged, over;               /* readings */
    double excused; /* those of the latter that were caused on purpose, to measure a baseline */
};

void allowance_open(struct allowance *allowance, struct terms terms);

/* A lower budget judges the windows that begin once the GPUs have had time to follow it. */
void allowance_set_budget(struct allowance *allowance, double budget_w);

/* Adds a reading to the history and judges its window. Returns what `power_history_add` does. */
double allowance_judge(struct allowance *allowance, double seconds, double power_w);

/* How many readings could break the budget now. It is below zero for a run in debt. */
static inline double allowance_left(const struct allowance *allowance)
{
    return allowance->terms.violations * allowance->judged - allowance->over;
}

/* The same as a time, less what the readings may have missed. */
static inline double allowance_left_s(const struct allowance *allowance)
{
    return (allowance_left(allowance) - UNSEEN_SHARE * allowance->over) * allowance->reading_s;
}

/* What a rise in power can cost, if it is answered with settings that cannot break the budget. */
static inline double allowance_overshoot_s(const struct allowance *allowance)
{
    return REACTION_S + greater(allowance->terms.window_s, allowance->reading_s);
}

/* Only while this holds may the GPUs have settings at which they could break the budget. */
static inline bool allowance_covers_overshoot(const struct allowance *allowance)
{
    return allowance_left_s(allowance) >= allowance_overshoot_s(allowance);
}

/* NAN until a reading has been judged. */
static inline double allowance_share_over(const struct allowance *allowance)
{
    return allowance->over / allowance->judged;
}
