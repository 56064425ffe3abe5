/*
 * The spectrum comes from Welch's method (1967): the mean power spectrum of overlapping segments,
 * each under a Hann window. An oscillation is a peak that stands well out of the frequencies around
 * it, so noise and single steps, which are broad, make none.
 */
#include "analysis/power_stats.h"

#include <kiss_fftr.h>
#include <math.h>

#include "base/stats.h"

enum {
    SEGMENT_MIN = 64,
    SEGMENT_MAX = 8192,
    SEGMENTS_MAX = 1000,
    LEAST_CYCLES = 3, /* in a segment */
    LOBE = 2,         /* the bins on either side that hold a pure tone */
    NEIGHBOURS = 24,
};

#define HANN_BANDWIDTH 1.5 /* in bins */
#define PROMINENCE 10      /* in power, over the median of the neighbours */
#define LEAST_SWING 0.002  /* of the mean power */

struct welch {
    int length;    /* of a segment, in samples */
    long grouping; /* the bins in a sample */
    kiss_fftr_cfg transform;
    float *window, *samples;
    kiss_fft_cpx *waves;
    double *squares; /* of amplitude, summed over the segments */
    double mean_w;   /* likewise */
    long segments;
};

static void add_segment(struct welch *welch, const double *power_w)
{
    double mean_w = 0;

    for (int i = 0; i < welch->length; i++) {
        double sum_w = 0;
        for (long bin = 0; bin < welch->grouping; bin++)
            sum_w += *power_w++;
        welch->samples[i] = (float)(sum_w / (double)welch->grouping);
        mean_w += (double)welch->samples[i] / welch->length;
    }
    for (int i = 0; i < welch->length; i++)
        welch->samples[i] = (welch->samples[i] - (float)mean_w) * welch->window[i];
    kiss_fftr(welch->transform, welch->samples, welch->waves);
    for (int k = 0; k <= welch->length / 2; k++)
        welch->squares[k] +=
            (square(welch->waves[k].r) + square(welch->waves[k].i)) * square(4.0 / welch->length);
    welch->mean_w += mean_w;
    welch->segments++;
}

static bool average_segments(const struct total *total, struct arena *arena, struct welch *welch)
{
    long bins = welch->length * welch->grouping;
    long stride = lround(greater((double)bins / 2, total->covered_s / total->bin_s / SEGMENTS_MAX));
    size_t size = 0;

    kiss_fftr_alloc(welch->length, false, NULL, &size);
    void *memory = arena_alloc(arena, 1, size);
    welch->window = NEW(arena, float, welch->length);
    welch->samples = NEW(arena, float, welch->length);
    welch->waves = NEW(arena, kiss_fft_cpx, welch->length / 2 + 1);
    welch->squares = NEW(arena, double, welch->length / 2 + 1);
    if (arena->failed)
        return false;
    welch->transform = kiss_fftr_alloc(welch->length, false, memory, &size);
    for (int i = 0; i < welch->length; i++)
        welch->window[i] = (float)square(sin(M_PI * i / welch->length));

    for (const struct span *span = total->spans; span < total->spans + total->span_count; span++)
        for (long first = 0; first + bins <= span->bins; first += stride)
            add_segment(welch, span->power_w + first);
    return true;
}

/* The amplitude left of a wave that is held, or averaged, for this many cycles. */
static double sinc(double cycles)
{
    return sin(M_PI * cycles) / (M_PI * cycles);
}

static bool is_highest(const struct spectrum *spectrum, int at, int radius)
{
    for (int k = max_int(at - radius, 0); k <= at + radius && k < spectrum->count; k++)
        if (spectrum->amplitude_w[k] > spectrum->amplitude_w[at])
            return false;
    return true;
}

/*
 * Slow drift makes a slope, which must not pass for a peak. So the neighbours are as many on each
 * side, unless the peak tops all that is slower.
 */
static bool stands_out(const struct spectrum *spectrum, int at)
{
    int radius = max_int(NEIGHBOURS, at / 8), count = 0;
    double around_w[2 * (SEGMENT_MAX / 16) + 1];

    if (at < LOBE || !is_highest(spectrum, at, max_int(2 * LOBE, at / 16)))
        return false;
    if (at < radius && !is_highest(spectrum, at, radius))
        radius = at;
    for (int k = max_int(at - radius, 0); k <= at + radius && k < spectrum->count; k++)
        around_w[count++] = spectrum->amplitude_w[k];
    sort_ascending(around_w, count);
    return square(spectrum->amplitude_w[at]) > PROMINENCE * square(around_w[count / 2]);
}

/* A job's period varies by a few percent, which widens its peak. */
static struct oscillation measure_peak(const struct spectrum *spectrum, int at)
{
    int radius = max_int(LOBE, at / 32);
    double squares = 0, moment = 0;

    for (int k = max_int(at - radius, 0); k <= at + radius && k < spectrum->count; k++) {
        squares += square(spectrum->amplitude_w[k]);
        moment += square(spectrum->amplitude_w[k]) * spectrum->frequency_hz[k];
    }
    return (struct oscillation){moment / squares, sqrt(squares / HANN_BANDWIDTH)};
}

static void keep_if_strong(struct spectrum *spectrum, struct oscillation found)
{
    struct oscillation *kept = spectrum->oscillations;
    int at = spectrum->oscillation_count;

    spectrum->oscillation_count += at < OSCILLATIONS_MAX;
    for (; at > 0 && kept[at - 1].amplitude_w < found.amplitude_w; at--)
        if (at < OSCILLATIONS_MAX)
            kept[at] = kept[at - 1];
    if (at < OSCILLATIONS_MAX)
        kept[at] = found;
}

/* Goes up to half the rate of readings that are `interval_s` apart. */
static bool spectrum_find(const struct total *total, double interval_s, struct arena *arena,
                          struct spectrum *spectrum, struct error *error)
{
    SCRATCH(scratch);
    struct welch welch = {.length = SEGMENT_MAX};
    long longest = 0;

    *spectrum = (struct spectrum){0};
    for (long i = 0; i < total->span_count; i++)
        longest = total->spans[i].bins > longest ? total->spans[i].bins : longest;
    if (longest == 0)
        return true;
    welch.grouping = lround(greater(floor(interval_s / 2 / total->bin_s), 1));
    while (welch.length >= SEGMENT_MIN && 2L * welch.length * welch.grouping > longest)
        welch.length /= 2;
    if (welch.length < SEGMENT_MIN)
        return true;

    spectrum->frequency_hz = NEW(arena, double, welch.length / 2);
    spectrum->amplitude_w = NEW(arena, double, welch.length / 2);
    if (arena->failed || !average_segments(total, &scratch, &welch))
        return fail_memory(error);

    double sample_s = (double)welch.grouping * total->bin_s, segments = (double)welch.segments;
    for (int k = LEAST_CYCLES - 1; k < welch.length / 2; k++) {
        double hz = k / (welch.length * sample_s);
        if (hz * interval_s > 0.5)
            break;
        spectrum->frequency_hz[spectrum->count] = hz;
        spectrum->amplitude_w[spectrum->count++] =
            sqrt(welch.squares[k] / segments) / sinc(hz * interval_s) / sinc(hz * sample_s);
    }
    for (int at = 0; at < spectrum->count; at++)
        if (spectrum->amplitude_w[at] > LEAST_SWING * welch.mean_w / segments &&
            stands_out(spectrum, at))
            keep_if_strong(spectrum, measure_peak(spectrum, at));
    return true;
}

enum { LEVELS = 10000 };

struct rolling total_rolling_mean(const struct total *total, double window_s, double budget_w)
{
    struct rolling rolling = {window_s, NAN, NAN};
    double width = greater(window_s / total->bin_s, 1), peak = 0;
    long windows = 0, over = 0;

    /* A window holds some whole bins and a part of the next. Power at the budget fits. */
    long whole = (long)lesser(width + 1e-3, 1e15);
    double part = greater(width - (double)whole, 0), limit = budget_w * width * (1 + 1e-6);
    long extent = whole + (part > 1e-3);

    for (const struct span *span = total->spans; span < total->spans + total->span_count; span++) {
        const double *power_w = span->power_w;
        double sum = 0;

        for (long bin = 0; extent <= span->bins && bin < whole; bin++)
            sum += power_w[bin];
        for (long bin = 0; bin + extent <= span->bins; bin++, windows++) {
            double level = sum + part * power_w[bin + whole];
            peak = greater(peak, level);
            over += level > limit;
            sum += power_w[bin + whole] - power_w[bin];
        }
    }
    if (windows) {
        rolling.peak_w = peak / ((double)whole + part);
        rolling.over_budget = isnan(budget_w) ? NAN : (double)over / (double)windows;
    }
    return rolling;
}

struct ramp total_ramp(const struct total *total, double over_s, double mean_s)
{
    struct ramp ramp = {over_s, NAN, NAN, NAN, NAN};
    long apart = lround(clamp(over_s / total->bin_s, 1, 1e15));
    long width = lround(clamp(mean_s / total->bin_s, 1, 1e15));

    for (const struct span *span = total->spans; span < total->spans + total->span_count; span++) {
        double sum_w = 0;

        for (long end = 0; end + apart < span->bins; end++) {
            long bin = end + 1 - width;

            if (bin > 0)
                sum_w -= span->power_w[bin - 1 + apart] - span->power_w[bin - 1];
            sum_w += span->power_w[end + apart] - span->power_w[end];
            if (bin < 0)
                continue;

            double change_w = sum_w / (double)width;
            if (!(change_w <= ramp.rise_w)) {
                ramp.rise_w = greater(change_w, 0);
                ramp.rise_at_s = span->at_s + (double)bin * total->bin_s;
            }
            if (!(-change_w <= ramp.fall_w)) {
                ramp.fall_w = greater(-change_w, 0);
                ramp.fall_at_s = span->at_s + (double)bin * total->bin_s;
            }
        }
    }
    return ramp;
}

/* The power that is not exceeded for each share of the time, within 0.01% of the peak. */
static void total_percentiles(const struct total *total, double peak_w, double *power_w)
{
    static const double shares[] = {[P5] = 0.05, [MEDIAN] = 0.5, [P95] = 0.95, [P99] = 0.99};
    const struct span *end = total->spans + total->span_count;
    double scale = LEVELS / fmax(peak_w, 1e-9);
    double bins[LEVELS + 1] = {0}, sum_w[LEVELS + 1] = {0}, all = 0;

    for (const struct span *span = total->spans; span < end; all += (double)span++->bins)
        for (long bin = 0; bin < span->bins; bin++) {
            int level = (int)clamp(span->power_w[bin] * scale, 0, LEVELS);
            bins[level]++;
            sum_w[level] += span->power_w[bin];
        }
    for (int i = 0; i < PERCENTILES; i++) {
        int level = 0;
        for (double below = bins[0]; level < LEVELS && below < greater(shares[i] * all, 1);)
            below += bins[++level];
        power_w[i] = all > 0 ? greater(sum_w[level] / bins[level], 0) : NAN;
    }
}

static const double ramp_times_s[RAMPS_MAX] = {1, 10, 60};

#define FASTEST_SWING_HZ 3 /* the fastest oscillation of training that matters to utilities */
#define MOST_PARTIAL 0.01
#define MOST_EXCESS 0.01 /* of a mean over its peak, from the moments that the total leaves out */

static void sum_gpus(struct power_stats *stats)
{
    double least_w = NAN, most_w = NAN, sum_w = 0;
    int count = 0;

    for (int i = 0; i < stats->usages.gpu_count; i++) {
        const struct usage *gpu = &stats->usages.gpus[i];
        double mean_w = gpu->energy_j / gpu->time_s;

        stats->energy_j += gpu->energy_j;
        stats->max_reading_w = greater(stats->max_reading_w, gpu->max_w);
        least_w = fmin(least_w, mean_w);
        most_w = fmax(most_w, mean_w);
        sum_w += gpu->time_s > 0 ? mean_w : 0;
        count += gpu->time_s > 0;
    }
    stats->imbalance = count > 1 && sum_w > 0 ? (most_w - least_w) * count / sum_w : NAN;
    stats->mean_w = stats->energy_j / stats->total.metered_s;
}

static void find_ramps(struct power_stats *stats)
{
    for (int i = 0; i < RAMPS_MAX; i++) {
        bool last = i + 1 == RAMPS_MAX;
        if (!power_stats_resolve(stats, ramp_times_s[i]) && !last)
            continue;
        struct ramp ramp =
            total_ramp(&stats->total, greater(ramp_times_s[i], last ? stats->resolution_s : 0), 0);
        if (!isnan(ramp.rise_w))
            stats->ramps[stats->ramp_count++] = ramp;
    }
}

static void warn_of_limits(const struct power_stats *stats, bool averaged,
                           struct warnings *warnings)
{
    const struct total *total = &stats->total;
    double resolution_s = stats->resolution_s;

    if (total->partial_s > MOST_PARTIAL * total->covered_s)
        warn(
            warnings,
            "some GPUs have no readings for %.0f%% of the time, so the total power is then too low",
            100 * total->partial_s / total->covered_s);
    for (int i = 0; i < stats->options.window_count; i++) {
        double window_s = stats->options.windows_s[i];
        if (!power_stats_resolve(stats, window_s))
            warn(warnings,
                 "sampling every %.4g s is too slow for a window of %g s, which is below its "
                 "resolution: the true peak may be higher",
                 resolution_s, window_s);
        else if (averaged && window_s < 1)
            warn(warnings,
                 "on most GPUs since Ampere these readings are means over a second, so the true "
                 "peak over %g s may be higher (log power.draw.instant)",
                 window_s);
    }
    if (2 * resolution_s * FASTEST_SWING_HZ > 1)
        warn(warnings,
             "sampling every %.4g s is too slow for oscillations above %.3g Hz, which "
             "may show as slower ones",
             resolution_s, 0.5 / resolution_s);
}

bool power_stats_check(const struct power_stats *stats, struct error *error)
{
    if (stats->usages.counted || !(stats->mean_w > (1 + MOST_EXCESS) * stats->peak_w))
        return true;
    return refuse(
        error,
        "the mean of %.1f W would be above the peak of %.1f W, because the readings go over the "
        "same time again or the GPUs hardly report together (give each run its own file)",
        stats->mean_w, stats->peak_w);
}

bool power_stats_make(const struct recording *recording, const struct power_stats_options *options,
                      struct arena *arena, struct power_stats *stats, struct warnings *warnings,
                      struct error *error)
{
    const struct total *total = &stats->total;
    double shortest_s = INFINITY;

    *stats = (struct power_stats){.options = *options,
                                  .simulated = recording->simulated,
                                  .partial = recording->partial,
                                  .start_s = NAN};
    for (int i = 0; i < options->window_count; i++)
        shortest_s = lesser(shortest_s, options->windows_s[i]);
    for (int gpu = 0; recording->dated && gpu < recording->gpus.count; gpu++)
        stats->start_s = fmin(stats->start_s, recording->tracks[gpu].first_s);
    if (!usages_find(recording, arena, &stats->usages, warnings, error) ||
        !total_build(recording, stats->usages.interval_s, shortest_s, 0, arena, &stats->total,
                     error))
        return false;
    if (!(total->covered_s > 0))
        return refuse(error,
                      "no GPU has two power readings in a row, so there is no time to count");

    stats->resolution_s = greater(stats->usages.interval_s, stats->usages.refresh_s);
    sum_gpus(stats);
    stats->tariff = tariff_of_recording(options->tariff, recording, warnings);
    stats->peak_w = total_rolling_mean(total, 0, NAN).peak_w;
    total_percentiles(total, stats->peak_w, stats->percentiles_w);
    for (int i = 0; i < options->window_count; i++)
        stats->windows[i] = total_rolling_mean(total, options->windows_s[i], options->budget_w);
    find_ramps(stats);
    warn_of_limits(stats, recording->averaged, warnings);
    return spectrum_find(total, stats->resolution_s, arena, &stats->spectrum, error);
}
