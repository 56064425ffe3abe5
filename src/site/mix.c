#include "site/mix.h"

#include <string.h>

#include "analysis/total.h"
#include "analysis/usage.h"
#include "site/series.h"

enum { TICKS_IN_WINDOW = 20, FINE_RATE = 10, DAY_S = 86400, TRACE_MAX_S = 92 * DAY_S };

#define MANY_JOB_TICKS 1e8
#define OVER_RATING 1.5 /* more than any spike */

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
    return total_build_in_bins(recording, usages.interval_s, 1.0 / trace->rate, &scratch, &total,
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
    long period = trace->ticks, first = wrap(from, period), end = first, laps = window / period;
    double sum_w = laps ? series_mean(power_w, period) * (double)(laps * period) : 0;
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
