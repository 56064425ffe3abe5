/* Judges a run's readings against its budget. The allowance is how many more may exceed it. */
#pragma once

#include "base/error.h"

enum { POWER_HISTORY_POINTS = 1024 };

/* The energy used up to each of the recent readings. */
struct power_history {
    double window_s; /* 0 takes each reading alone */
    double now_s, used_j;
    long points;
    struct energy_point {
        double at_s, used_j;
    } ring[POWER_HISTORY_POINTS];
};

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
    double judged, over; /* readings */
    double excused; /* those of the latter that were caused on purpose, to measure a baseline */
};

void allowance_open(struct allowance *allowance, struct terms terms);

/* Takes a reading that held for `seconds`. Returns the window's mean, or NAN until it is full. */
double allowance_judge(struct allowance *allowance, double seconds, double power_w);

/* How many readings could break the budget now. It is below zero for a run in debt. */
static inline double allowance_left(const struct allowance *allowance)
{
    return allowance->terms.violations * allowance->judged - allowance->over;
}

/* NAN until a reading has been judged. */
static inline double allowance_share_over(const struct allowance *allowance)
{
    return allowance->over / allowance->judged;
}
