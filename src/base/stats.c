#include "base/stats.h"

#include <math.h>
#include <stdlib.h>

#include "base/util.h"

void tally_add(struct tally *tally, double value)
{
    if (!isnan(value))
        tally_merge(tally, &(struct tally){.count = 1, .mean = value});
}

void tally_merge(struct tally *into, const struct tally *from)
{
    if (from->count == 0)
        return;

    double gap = from->mean - into->mean;
    double share = (double)from->count / (double)(into->count + from->count);
    into->squares += from->squares + square(gap) * share * (double)into->count;
    into->mean += gap * share;
    into->count += from->count;
}

double tally_mean(const struct tally *tally)
{
    return tally->count ? tally->mean : NAN;
}

double tally_deviation(const struct tally *tally)
{
    return tally->count > 1 ? sqrt(tally->squares / (double)(tally->count - 1)) : NAN;
}

/* The 97.5th percentile of Student's t: exact for few values, then by its series in 1/freedom. */
static double student_t(long freedom)
{
    static const double exact[] = {12.706, 4.303, 3.182, 2.776};

    if (freedom <= COUNT_OF(exact))
        return exact[freedom - 1];
    return 1.96 + 2.372 / (double)freedom + 2.822 / square((double)freedom);
}

double tally_margin(const struct tally *tally)
{
    if (tally->count < 2)
        return NAN;
    return student_t(tally->count - 1) * tally_deviation(tally) / sqrt((double)tally->count);
}

void window_add(struct window *window, double value)
{
    window->values[window->added++ % WINDOW_SIZE] = value;
}

static int copy_latest(const struct window *window, int latest, double *values)
{
    int count = min_int(window->added < latest ? (int)window->added : latest, WINDOW_SIZE);

    for (int i = 0; i < count; i++)
        values[i] = window->values[(window->added - 1 - i) % WINDOW_SIZE];
    return count;
}

static int by_value(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

void sort_ascending(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, by_value);
}

double sort_for_median(double *values, int count)
{
    if (count <= 0)
        return NAN;
    sort_ascending(values, count);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

double window_median(const struct window *window, int latest)
{
    double values[WINDOW_SIZE];

    return sort_for_median(values, copy_latest(window, latest, values));
}

static double reduce(const struct window *window, int latest, double (*choose)(double, double))
{
    double values[WINDOW_SIZE], chosen = NAN;

    for (int i = copy_latest(window, latest, values) - 1; i >= 0; i--)
        chosen = choose(chosen, values[i]);
    return chosen;
}

double window_least(const struct window *window, int latest)
{
    return reduce(window, latest, fmin);
}

double window_most(const struct window *window, int latest)
{
    return reduce(window, latest, fmax);
}

struct tally window_tally(const struct window *window, int latest)
{
    double values[WINDOW_SIZE], distances[WINDOW_SIZE];
    int count = copy_latest(window, latest, values);
    double median = sort_for_median(values, count);
    struct tally tally = {0};

    for (int i = 0; i < count; i++)
        distances[i] = fabs(values[i] - median);
    /* Eight median distances are over five deviations of normal noise. */
    double cutoff = 8 * sort_for_median(distances, count);
    for (int i = 0; i < count; i++)
        if (fabs(values[i] - median) <= cutoff)
            tally_add(&tally, values[i]);
    return tally;
}

bool estimate_is_clear(struct estimate estimate)
{
    return fabs(estimate.value) > estimate.margin;
}

struct estimate estimate_mean(const struct tally *tally)
{
    return (struct estimate){tally_mean(tally), tally_margin(tally)};
}
