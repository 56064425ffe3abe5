/* The statistics of a recording: energy, levels, rolling means, ramps and oscillations. */
#pragma once

#include "analysis/tariff.h"
#include "analysis/total.h"
#include "analysis/usage.h"
#include "base/phrase.h"

enum { OSCILLATIONS_MAX = 3 };

struct oscillation {
    double frequency_hz;
    double amplitude_w; /* half the swing, from trough to crest */
};

/* A zeroed spectrum is that of a log that is too short for one. */
struct spectrum {
    int count;
    double *frequency_hz, *amplitude_w;
    int oscillation_count;
    struct oscillation oscillations[OSCILLATIONS_MAX]; /* strongest first */
};

/* The rolling mean, over complete windows. Both figures are NAN if there is none. */
struct rolling {
    double window_s;
    double peak_w;
    double over_budget; /* the share of windows; NAN without a budget too */
};

struct rolling total_rolling_mean(const struct total *total, double window_s, double budget_w);

/* The greatest changes from one moment to another `over_s` later; NAN if there is none. */
struct ramp {
    double over_s;
    double rise_w, rise_at_s;
    double fall_w, fall_at_s;
};

/* Each moment is the mean over `mean_s`, which may be 0. */
struct ramp total_ramp(const struct total *total, double over_s, double mean_s);

enum { STATS_WINDOWS_MAX = 16, RAMPS_MAX = 3, MOST_PUE = 10 };
enum percentile { P5, MEDIAN, P95, P99, PERCENTILES };

struct power_stats_options {
    double budget_w; /* may be NAN */
    int window_count;
    double windows_s[STATS_WINDOWS_MAX];
    struct tariff tariff;
    double pue; /* the facility's energy over that of its machines; 0 or NAN if it is unknown */
};

struct power_stats {
    struct power_stats_options options;
    bool simulated;
    bool partial;   /* these are the figures of only a part of a run */
    double start_s; /* since 1970; NAN if the log has no dates */
    struct usages usages;
    struct total total;

    double energy_j, mean_w, peak_w, max_reading_w;
    struct tariff tariff; /* the options', with the rates of a series weighted by the energy */
    double percentiles_w[PERCENTILES];
    double imbalance;    /* the range of the GPUs' mean powers, over their mean */
    double resolution_s; /* nothing quicker can be seen */

    struct rolling windows[STATS_WINDOWS_MAX];
    int ramp_count;
    struct ramp ramps[RAMPS_MAX];
    struct spectrum spectrum;
};

/* The result points into the recording, and into the arena. */
bool power_stats_make(const struct recording *recording, const struct power_stats_options *options,
                      struct arena *arena, struct power_stats *stats, struct warnings *warnings,
                      struct error *error);

/* Refuses figures that contradict each other. A counter has a check of its own. */
bool power_stats_check(const struct power_stats *stats, struct error *error);

/* Whether the readings come often enough for a window, give or take their jitter. */
static inline bool power_stats_resolve(const struct power_stats *stats, double window_s)
{
    return 1.1 * window_s >= stats->resolution_s;
}

static inline const char *power_stats_basis(const struct power_stats *stats)
{
    return basis_name(stats->simulated);
}
