#include "site/series.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

enum { LANES = 8 };

static inline double apply(enum series_op op, double a, double b)
{
    return op == SERIES_ADD ? a + b : op == SERIES_MULTIPLY ? a * b : greater(a, b);
}

static inline void combine_by(enum series_op op, double *restrict into, const double *restrict with,
                              long count)
{
    long i = 0;

    for (; i + LANES <= count; i += LANES)
#pragma GCC unroll 8
        for (int lane = 0; lane < LANES; lane++)
            into[i + lane] = apply(op, into[i + lane], with[i + lane]);
    for (; i < count; i++)
        into[i] = apply(op, into[i], with[i]);
}

/* Each operation gets a loop of its own. */
static void combine(double *restrict into, enum series_op op, const double *restrict with,
                    long count)
{
    if (op == SERIES_ADD)
        combine_by(SERIES_ADD, into, with, count);
    else if (op == SERIES_MULTIPLY)
        combine_by(SERIES_MULTIPLY, into, with, count);
    else
        combine_by(SERIES_MAX, into, with, count);
}

void series_spread(double *into, long count, enum series_op op, const double *cycle, long period)
{
    for (; count > period; into += period, count -= period)
        combine(into, op, cycle, period);
    combine(into, op, cycle, count);
}

void series_fold(double *cycle, long period, enum series_op op, const double *from, long count)
{
    memcpy(cycle, from, (size_t)period * sizeof *cycle);
    for (long at = period; at < count; at += period)
        combine(cycle, op, from + at, count - at < period ? count - at : period);
}

double series_dot(const double *a, const double *b, long count)
{
    double sums[LANES] = {0}, sum = 0;
    long i = 0;

    for (; i + LANES <= count; i += LANES)
#pragma GCC unroll 8
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++)
        sum += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++)
        sum += sums[lane];
    return sum;
}

double series_max(const double *values, long count)
{
    double most = -INFINITY;

    for (long i = 0; i < count; i++)
        most = greater(most, values[i]);
    return most;
}

double series_mean(const double *values, long count)
{
    double sum = 0;

    for (long i = 0; i < count; i++)
        sum += values[i];
    return sum / (double)count;
}

double series_max_sum(const double *a, const double *b, long count, double enough)
{
    double most = -INFINITY;

    for (long i = 0; i < count; i++)
        if (a[i] + b[i] > most) {
            most = a[i] + b[i];
            if (most >= enough)
                break;
        }
    return most;
}

long series_roll(const double *values, long count, long window, double *means)
{
    double sum = 0, scale = 1 / (double)window;

    for (long i = 0; i + 1 < window; i++)
        sum += values[i];
    for (long i = 0; i + window <= count; i++) {
        double first = values[i], last = values[i + window - 1];

        means[i] = (sum + last) * scale;
        sum += last - first;
    }
    return count - window + 1;
}
