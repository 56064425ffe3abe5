#include "analysis/windows.h"

#include <math.h>

enum { LEVELS = 10000 };

struct rolling total_roll(const struct total *total, double window_s, double budget_w)
{
    struct rolling rolling = {window_s, NAN, NAN};
    double width = greater(window_s / total->bin_s, 1), peak = 0;
    long windows = 0, over = 0;

    /* A window holds so many whole bins and a part of the next. Power at the budget fits. */
    long whole = (long)lesser(width + 1e-3, 1e15);
    double part = greater(width - (double)whole, 0), limit = budget_w * width * (1 + 1e-6);
    long reach = whole + (part > 1e-3);

    for (const struct span *span = total->spans; span < total->spans + total->span_count; span++) {
        const double *power_w = span->power_w;
        double sum = 0;

        for (long bin = 0; reach <= span->bins && bin < whole; bin++)
            sum += power_w[bin];
        for (long bin = 0; bin + reach <= span->bins; bin++, windows++) {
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

struct ramp total_ramp(const struct total *total, double over_s)
{
    struct ramp ramp = {over_s, NAN, NAN, NAN, NAN};
    long apart = lround(clamp(over_s / total->bin_s, 1, 1e15));

    for (const struct span *span = total->spans; span < total->spans + total->span_count; span++)
        for (long bin = 0; bin + apart < span->bins; bin++) {
            double change_w = span->power_w[bin + apart] - span->power_w[bin];

            if (!(change_w <= ramp.rise_w)) {
                ramp.rise_w = greater(change_w, 0);
                ramp.rise_at_s = span->at_s + (double)bin * total->bin_s;
            }
            if (!(-change_w <= ramp.fall_w)) {
                ramp.fall_w = greater(-change_w, 0);
                ramp.fall_at_s = span->at_s + (double)bin * total->bin_s;
            }
        }
    return ramp;
}

void total_percentiles(const struct total *total, double peak_w, const double *shares, int count,
                       double *power_w)
{
    const struct span *end = total->spans + total->span_count;
    double scale = LEVELS / fmax(peak_w, 1e-9);
    double bins[LEVELS + 1] = {0}, sum_w[LEVELS + 1] = {0}, all = 0;

    for (const struct span *span = total->spans; span < end; all += (double)span++->bins)
        for (long bin = 0; bin < span->bins; bin++) {
            int level = (int)clamp(span->power_w[bin] * scale, 0, LEVELS);
            bins[level]++;
            sum_w[level] += span->power_w[bin];
        }
    for (int i = 0; i < count; i++) {
        int level = 0;
        for (double below = bins[0]; level < LEVELS && below < greater(shares[i] * all, 1);)
            below += bins[++level];
        power_w[i] = all > 0 ? greater(sum_w[level] / bins[level], 0) : NAN;
    }
}
