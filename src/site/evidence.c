/*
 * What n independent windows never showed may still happen in 3 of every n (the rule of three).
 * Neighbouring windows are alike, so they count as independent only once they are far enough apart
 * for their correlation to have fallen to 1/e.
 */
#include "site/evidence.h"

#include "site/series.h"

static double covariance(const double *swings_w, long count, long lag)
{
    return series_dot(swings_w, swings_w + lag, count - lag) +
           series_dot(swings_w + count - lag, swings_w, lag);
}

struct evidence evidence_weigh(const struct job_trace *trace, long window, double *spare)
{
    long count = trace->ticks, lag = window;

    job_trace_levels(trace, window, 0, count, spare);
    double mean_w = series_mean(spare, count), peak_w = series_max(spare, count);
    for (long i = 0; i < count; i++)
        spare[i] -= mean_w;

    bool steady = peak_w - mean_w <= 1e-9 * peak_w;
    double unrelated = covariance(spare, count, 0) / M_E;
    while (!steady && lag < count / 2 && covariance(spare, count, lag) > unrelated)
        lag += 1 + lag / 8;
    return (struct evidence){mean_w, peak_w, 3 * (double)lag / (double)count};
}
