/* Checks one GPU's energy counter against its power readings. A zeroed check is empty. */
#pragma once

#include "base/error.h"
#include "base/stats.h"

struct counter_sample {
    double at_s, power_w;
    double rise_j;     /* since the sample before; NAN at a break in the count */
    bool intermittent; /* the GPU has lately both worked and waited */
};

/* The time from one rise of the counter to the next. */
struct counter_interval {
    double read_j, least_w, most_w;
    bool intermittent;
};

struct counter_check {
    struct counter_sample latest;
    bool has_risen; /* since the latest break */
    struct counter_interval interval;

    double counted_j, read_j; /* over all the intervals */
    double first_w, last_w;   /* the readings at the ends of those */
    struct tally spacing_s;   /* of the samples */
    struct tally excess_j;    /* counted less read, in each interval */
    struct tally steady;      /* that over the mean of the two, in each interval of steady power */
    int streak;               /* of such intervals, up to the latest */
};

/* Whether a share of time with a kernel running is neither none nor all. NAN is not. */
static inline bool is_intermittent(double utilisation)
{
    return utilisation > 0.02 && utilisation < 0.98;
}

void counter_check_add(struct counter_check *check, struct counter_sample sample);

/* The counted over the read energy, if the two clearly disagree; and otherwise 0. */
double counter_check_ratio(const struct counter_check *check);

/* Whether one such ratio shows more disagreement than another. */
bool counter_ratio_is_worse(double ratio, double other);

struct error counter_ratio_describe(const char *gpu, double ratio);
