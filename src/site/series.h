/* Arithmetic on long series, shaped so that compilers use vectors without reordering a sum. */
#pragma once

enum series_op { SERIES_ADD, SERIES_MULTIPLY, SERIES_MAX };

/* Combines each item of `into` with that of a cycle, which starts again after `period` items. */
void series_spread(double *into, long count, enum series_op op, const double *cycle, long period);

/* The other way round: an item of the cycle becomes the combination of all that fall on it. */
void series_fold(double *cycle, long period, enum series_op op, const double *from, long count);

double series_dot(const double *a, const double *b, long count);
double series_max(const double *values, long count);
double series_mean(const double *values, long count);

/* The greatest sum of two items at one place; or if that is `enough` or more, any that is. */
double series_max_sum(const double *a, const double *b, long count, double enough);

/* Writes the mean of each complete window, and returns how many there are. It may work in place. */
long series_roll(const double *values, long count, long window, double *means);
