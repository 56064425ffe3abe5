#include "analysis/survey.h"

#include <math.h>

static const double shares[PERCENTILES] = {[P5] = 0.05, [MEDIAN] = 0.5, [P95] = 0.95, [P99] = 0.99};
static const double ramp_times_s[RAMPS_MAX] = {1, 10, 60};

#define FASTEST_SWING_HZ 3 /* of training, as utilities see it */
#define MOST_GPU_W 5000
#define MOST_PARTIAL 0.01

static void sum_gpus(struct survey *survey)
{
    double least_w = NAN, most_w = NAN, sum_w = 0;
    int count = 0;

    for (int i = 0; i < survey->usages.gpu_count; i++) {
        const struct usage *gpu = &survey->usages.gpus[i];
        double mean_w = gpu->energy_j / gpu->time_s;

        survey->energy_j += gpu->energy_j;
        survey->max_reading_w = greater(survey->max_reading_w, gpu->max_w);
        least_w = fmin(least_w, mean_w);
        most_w = fmax(most_w, mean_w);
        sum_w += gpu->time_s > 0 ? mean_w : 0;
        count += gpu->time_s > 0;
    }
    survey->imbalance = count > 1 && sum_w > 0 ? (most_w - least_w) * count / sum_w : NAN;
    survey->mean_w = survey->energy_j / survey->total.covered_s;
}

static void find_ramps(struct survey *survey)
{
    for (int i = 0; i < RAMPS_MAX; i++) {
        bool last = i + 1 == RAMPS_MAX;
        if (!survey_resolves(survey, ramp_times_s[i]) && !last)
            continue;
        struct ramp ramp =
            total_ramp(&survey->total, greater(ramp_times_s[i], last ? survey->resolution_s : 0));
        if (!isnan(ramp.rise_w))
            survey->ramps[survey->ramp_count++] = ramp;
    }
}

static void warn_of_limits(const struct survey *survey, bool averaged, struct warnings *warnings)
{
    const struct total *total = &survey->total;
    double resolution_s = survey->resolution_s;

    if (survey->max_reading_w > MOST_GPU_W)
        warn(warnings, "no one GPU draws %.0f W (if that is no sum, set --power-unit)",
             survey->max_reading_w);
    if (total->partial_s > MOST_PARTIAL * total->covered_s)
        warn(warnings,
             "some GPUs have no readings for %.0f%% of the time, so the total is then too low",
             100 * total->partial_s / total->covered_s);
    for (int i = 0; i < survey->options.window_count; i++) {
        double window_s = survey->options.windows_s[i];
        if (!survey_resolves(survey, window_s))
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

bool survey_make(const struct recording *recording, const struct survey_options *options,
                 struct arena *arena, struct survey *survey, struct warnings *warnings,
                 struct error *error)
{
    const struct total *total = &survey->total;
    double shortest_s = INFINITY;

    *survey =
        (struct survey){.options = *options, .simulated = recording->simulated, .start_s = NAN};
    for (int i = 0; i < options->window_count; i++)
        shortest_s = lesser(shortest_s, options->windows_s[i]);
    for (int gpu = 0; recording->dated && gpu < recording->gpus.count; gpu++)
        survey->start_s = fmin(survey->start_s, recording->tracks[gpu].first_s);
    if (!usages_find(recording, arena, &survey->usages, warnings, error) ||
        !total_build(recording, survey->usages.interval_s, shortest_s, arena, &survey->total,
                     error))
        return false;
    if (!(total->covered_s > 0))
        return refuse(error,
                      "no GPU has two power readings in a row, so there is no time to count");

    survey->resolution_s = greater(survey->usages.interval_s, survey->usages.refresh_s);
    sum_gpus(survey);
    survey->peak_w = total_roll(total, 0, NAN).peak_w;
    total_percentiles(total, survey->peak_w, shares, PERCENTILES, survey->percentiles_w);
    for (int i = 0; i < options->window_count; i++)
        survey->windows[i] = total_roll(total, options->windows_s[i], options->budget_w);
    find_ramps(survey);
    warn_of_limits(survey, recording->averaged, warnings);
    return spectrum_find(total, survey->resolution_s, arena, &survey->spectrum, error);
}
