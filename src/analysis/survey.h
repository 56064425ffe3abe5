/* All that is reported of a recording. */
#pragma once

#include "analysis/spectrum.h"
#include "analysis/tariff.h"
#include "analysis/usage.h"
#include "analysis/windows.h"

enum { SURVEY_WINDOWS_MAX = 16, RAMPS_MAX = 3 };
enum percentile { P5, MEDIAN, P95, P99, PERCENTILES };

struct survey_options {
    double budget_w; /* may be NAN */
    int window_count;
    double windows_s[SURVEY_WINDOWS_MAX];
    struct tariff tariff;
};

struct survey {
    struct survey_options options;
    bool simulated;
    double start_s; /* since 1970; NAN if the log has no dates */
    struct usages usages;
    struct total total;

    double energy_j, mean_w, peak_w, max_reading_w;
    double percentiles_w[PERCENTILES];
    double imbalance;    /* the range of the GPUs' mean powers, over their mean */
    double resolution_s; /* nothing quicker can be seen */

    struct rolling windows[SURVEY_WINDOWS_MAX];
    int ramp_count;
    struct ramp ramps[RAMPS_MAX];
    struct spectrum spectrum;
};

/* The survey points into the recording, and into the arena. */
bool survey_make(const struct recording *recording, const struct survey_options *options,
                 struct arena *arena, struct survey *survey, struct warnings *warnings,
                 struct error *error);

/* Whether the readings come often enough for a window, give or take their jitter. */
static inline bool survey_resolves(const struct survey *survey, double window_s)
{
    return 1.1 * window_s >= survey->resolution_s;
}

static inline const char *survey_basis(const struct survey *survey)
{
    return survey->simulated ? "simulated" : "measured";
}
