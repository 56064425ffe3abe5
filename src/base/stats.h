/* Running statistics. Zeroed structs are empty. */
#pragma once

#include <stdbool.h>

/* The mean and spread of any number of values. */
struct tally {
    long count;
    double mean;
    double squares; /* the sum of squared distances from the mean */
};

void tally_add(struct tally *tally, double value); /* skips NAN */
void tally_merge(struct tally *into, const struct tally *from);
double tally_mean(const struct tally *tally);      /* NAN without values */
double tally_deviation(const struct tally *tally); /* NAN with fewer than two */

/* Half the width of the mean's 95% confidence interval; NAN with fewer than two values. */
double tally_margin(const struct tally *tally);

void sort_ascending(double *values, int count);
double sort_for_median(double *values, int count); /* NAN without values */

enum { WINDOW_SIZE = 32 };

/* The latest values of a series. */
struct window {
    long added;
    double values[WINDOW_SIZE];
};

void window_add(struct window *window, double value);

/* Each of these looks at the `latest` values, or at all if there are fewer. */
double window_median(const struct window *window, int latest);      /* NAN without values */
double window_least(const struct window *window, int latest);       /* likewise */
double window_most(const struct window *window, int latest);        /* likewise */
struct tally window_tally(const struct window *window, int latest); /* leaves out outliers */

/* A measured figure, and half the width of its 95% confidence interval. Either may be NAN. */
struct estimate {
    double value, margin;
};

/* Whether it has an interval, and that leaves out zero. */
bool estimate_is_clear(struct estimate estimate);

struct estimate estimate_mean(const struct tally *tally);
