#include "site/sizing/mix.h"

#include <math.h>
#include <string.h>

#include "analysis/total.h"
#include "analysis/usage.h"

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

enum { TICKS_IN_WINDOW = 20, FINE_RATE = 10 };

#define MANY_JOB_TICKS 1e8
#define OVER_RATING 1.5 /* times the rating, which is more than any spike */

static const int rates[] = {1, 2, 10, 20, RATE_MAX}; /* each divides the next */

static bool is_whole(double ticks)
{
    return fabs(ticks - nearbyint(ticks)) < 1e-3;
}

static bool lies_on_ticks(const struct recording *recording, int rate)
{
    for (int gpu = 0; gpu < recording->gpus.count; gpu++)
        for (struct walk walk = {.track = &recording->tracks[gpu]}; walk_next(&walk);)
            if (!is_whole((walk.reading.time_s - recording->tracks[0].first_s) * rate))
                return false;
    return true;
}

int mix_choose_rate(const struct recording *recording, const double *windows_s, int window_count,
                    double job_seconds)
{
    double interval_s = track_interval_s(recording->tracks);

    for (const int *rate = rates; *rate < RATE_MAX; rate++) {
        bool whole = true, fine = *rate >= FINE_RATE;

        for (int i = 0; i < window_count; i++) {
            whole &= is_whole(windows_s[i] * *rate);
            fine &= windows_s[i] * *rate >= TICKS_IN_WINDOW;
        }
        if (job_seconds * rate[1] > MANY_JOB_TICKS)
            fine = windows_s[0] * *rate >= TICKS_IN_WINDOW;
        fine |= interval_s * *rate >= TICKS_IN_WINDOW;
        if (whole && (fine || lies_on_ticks(recording, *rate)))
            return *rate;
    }
    return RATE_MAX;
}

/* Keeps the spans in which most GPUs report, one after another. */
static bool join_spans(const struct total *total, struct arena *arena, struct job_trace *trace,
                       struct warnings *warnings, struct error *error)
{
    if (total->span_count == 0)
        return refuse(error, "its readings cover no time, or under %g s", total->bin_s);

    const struct span *end = total->spans + total->span_count;
    long bins = 0;

    trace->gpus = 0;
    for (const struct span *span = total->spans; span < end; bins += span++->bins)
        trace->gpus = max_int(trace->gpus, span->gpus);

    double *power_w = NEW(arena, double, bins);
    if (!power_w)
        return fail_memory(error);
    trace->power_w = power_w;
    trace->ticks = 0;
    for (const struct span *span = total->spans; span < end; span++)
        for (long bin = 0; span->gpus == trace->gpus && bin < span->bins; bin++)
            power_w[trace->ticks++] = greater(span->power_w[bin], 0);
    if (trace->ticks < bins)
        warn(warnings, "%.4g s in which some GPUs have no readings are left out",
             (double)(bins - trace->ticks) * total->bin_s);
    return true;
}

bool job_trace_take(const struct recording *recording, struct arena *arena, struct job_trace *trace,
                    struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    double most_w = 0, longest_s = 0;
    struct usages usages;
    struct total total;

    if (!usages_find(recording, &scratch, &usages, warnings, error))
        return false;
    for (int gpu = 0; gpu < usages.gpu_count; gpu++) {
        most_w = greater(most_w, usages.gpus[gpu].max_w);
        longest_s = greater(longest_s, usages.gpus[gpu].time_s);
    }
    if (longest_s > TRACE_MAX_S)
        return refuse(error, "%.0f days are too many to compose (give %d or fewer)",
                      longest_s / DAY_S, TRACE_MAX_S / DAY_S);
    if (most_w > OVER_RATING * trace->gpu_rating_w)
        warn(
            warnings,
            "a GPU rated %g W reads %.0f W (check the rating, and that the log has each GPU apart)",
            trace->gpu_rating_w, most_w);
    return total_build(recording, usages.interval_s, 0, 1.0 / trace->rate, &scratch, &total,
                       error) &&
           join_spans(&total, arena, trace, warnings, error);
}

bool mix_match_rates(struct mix *mix, struct arena *arena, struct error *error)
{
    struct job_trace *end = mix->traces + mix->trace_count;

    mix->rate = 1;
    for (const struct job_trace *trace = mix->traces; trace < end; trace++)
        mix->rate = max_int(mix->rate, trace->rate);
    for (struct job_trace *trace = mix->traces; trace < end; trace++) {
        int parts = mix->rate / trace->rate;
        if (parts == 1)
            continue;
        double *power_w = NEW(arena, double, parts * trace->ticks);
        if (!power_w)
            return fail_memory(error);
        trace->ticks *= parts;
        for (long tick = 0; tick < trace->ticks; tick++)
            power_w[tick] = trace->power_w[tick / parts];
        trace->power_w = power_w;
        trace->rate = mix->rate;
    }
    return true;
}

static long wrap(long tick, long period)
{
    return (tick % period + period) % period;
}

void job_trace_levels(const struct job_trace *trace, long window, long from, long count,
                      double *levels_w)
{
    const double *power_w = trace->power_w;
    long period = trace->ticks, first = wrap(from, period), end = first, periods = window / period;
    double sum_w = periods ? series_mean(power_w, period) * (double)(periods * period) : 0;
    double scale = 1 / (double)window;

    for (long left = window % period; left > 0; left--, end = end + 1 < period ? end + 1 : 0)
        sum_w += power_w[end];
    for (long i = 0; i < count; i++) {
        levels_w[i] = sum_w * scale;
        sum_w += power_w[end] - power_w[first];
        first = first + 1 < period ? first + 1 : 0;
        end = end + 1 < period ? end + 1 : 0;
    }
}

/* A trace's copies are added up over one period, and only that sum is repeated. */
void mix_compose(const struct mix *mix, const int *delays_s, long ticks, double *power_w,
                 double *spare)
{
    memset(power_w, 0, (size_t)ticks * sizeof *power_w);
    for (const struct job_trace *trace = mix->traces; trace < mix->traces + mix->trace_count;
         trace++) {
        long period = trace->ticks, count = period < ticks ? period : ticks;
        double *sum_w = count < ticks ? memset(spare, 0, (size_t)count * sizeof *spare) : power_w;

        for (int copy = 0; copy < trace->copies; copy++) {
            long shift = (long)*delays_s++ * mix->rate % period,
                 head = shift < count ? shift : count;

            series_spread(sum_w, head, SERIES_ADD, trace->power_w + period - shift, head);
            series_spread(sum_w + head, count - head, SERIES_ADD, trace->power_w, period);
        }
        if (sum_w != power_w)
            series_spread(power_w, ticks, SERIES_ADD, sum_w, period);
    }
}

/*
 * What n independent windows never showed may still happen in 3 of every n (the rule of three).
 * Neighbouring windows are correlated, so they count as independent only when they are far enough
 * apart for their correlation to have fallen to 1/e.
 */

static double covariance(const double *swings_w, long count, long lag)
{
    return series_dot(swings_w, swings_w + lag, count - lag) +
           series_dot(swings_w + count - lag, swings_w, lag);
}

struct trace_stats job_trace_stats(const struct job_trace *trace, long window, double *spare)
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
    return (struct trace_stats){mean_w, peak_w, 3 * (double)lag / (double)count};
}
