/*
 * Welch's method (1967): the mean power spectrum of overlapping segments, each under a Hann window.
 * An oscillation is a peak that stands well out of the frequencies around it, so noise and single
 * steps, which are broad, make none.
 */
#include "analysis/spectrum.h"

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

/* What is left of a wave that is held, or averaged, for so many of its cycles. */
static double sinc(double cycles)
{
    return sin(M_PI * cycles) / (M_PI * cycles);
}

static bool is_highest(const struct spectrum *spectrum, int at, int reach)
{
    for (int k = max_int(at - reach, 0); k <= at + reach && k < spectrum->count; k++)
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
    int reach = max_int(NEIGHBOURS, at / 8), count = 0;
    double around_w[2 * (SEGMENT_MAX / 16) + 1];

    if (at < LOBE || !is_highest(spectrum, at, max_int(2 * LOBE, at / 16)))
        return false;
    if (at < reach && !is_highest(spectrum, at, reach))
        reach = at;
    for (int k = max_int(at - reach, 0); k <= at + reach && k < spectrum->count; k++)
        around_w[count++] = spectrum->amplitude_w[k];
    sort_rising(around_w, count);
    return square(spectrum->amplitude_w[at]) > PROMINENCE * square(around_w[count / 2]);
}

/* A job's rhythm wanders by a few percent, which widens its peak. */
static struct oscillation measure_peak(const struct spectrum *spectrum, int at)
{
    int reach = max_int(LOBE, at / 32);
    double squares = 0, moment = 0;

    for (int k = max_int(at - reach, 0); k <= at + reach && k < spectrum->count; k++) {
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

bool spectrum_find(const struct total *total, double interval_s, struct arena *arena,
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
