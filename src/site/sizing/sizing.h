/* How much power a mix of jobs needs, from the worst case to the best, and what that is worth. */
#pragma once

#include "analysis/tariff.h"
#include "base/phrase.h"
#include "site/sizing/fit.h"

enum { SIZING_WINDOWS_MAX = 8, STARTS_MAX = 400, BAND_COLUMNS = 440 };

#define RISK_MAX 0.1

/* The share of its GPUs' rating that a busy job can draw, whatever these traces show. */
#define BUSY_SHARE 0.9

struct sizing_terms {
    double windows_s[SIZING_WINDOWS_MAX]; /* the first one defines capacity */
    int window_count;
    double horizon_s, max_delay_s;
    double risk;     /* the chance that any one window is above the capacity */
    double slowdown; /* the share of the jobs' work that control may cost */
    double budget_w; /* may be NAN */
    double capital_per_mw;
    struct tariff tariff;
    uint64_t seed;
};

enum arrangement {
    SYNCHRONOUS, /* the busiest job, grown to fill the site */
    ALIGNED,
    AT_RANDOM,
    STAGGERED,
    CONTROLLED,
    ARRANGEMENTS,
};

struct scenario {
    double peaks_w[SIZING_WINDOWS_MAX]; /* at random, the median over the starts */
    double capacity_w;                  /* the first peak; at random, the level for the risk */

    /* NAN if they are withheld. */
    double capital; /* avoided, against the nameplate */
    double gpus;    /* how many of this mix fit the budget; NAN without a budget */
};

/* For charts: the range of the first window's rolling mean in each equal part of the horizon. */
struct band {
    int count;
    double at_s[BAND_COLUMNS];
    double low_w[BAND_COLUMNS], mean_w[BAND_COLUMNS], high_w[BAND_COLUMNS];
};

/* What a job is counted at, unless all the traces are long enough for the risk. */
enum counted_at {
    AT_PEAK,
    AT_HIGHEST_READING, /* its trace has too few windows to show their peak */
    AT_RATING,          /* its trace may have ended before its work began */
    WAYS_OF_COUNTING,
};

/* How many GPUs fit, from the most cautious count to the least. */
struct answer {
    double budget_w;             /* without one in the terms, the mix's rating */
    enum counted_at *counted_at; /* by trace, as is `job_w` */
    double *job_w;
    int traces_at[WAYS_OF_COUNTING];
    struct fit by_rating, by_peaks, by_risk;
    double pilot_s; /* the length that would be enough for the risk, for every trace */
    int slowest;    /* the trace that needs that length */
};

struct sizing {
    struct mix mix;
    struct sizing_terms terms;
    double gpus, nameplate_w;
    double coincident_w;             /* with every job at its own peak at once */
    double mean_w, energy_j;         /* over the horizon, on average over all starts */
    struct trace_stats *trace_stats; /* by trace */
    int busiest;                     /* the trace with the highest share of its rating */
    double least_risk;               /* the smallest risk that the traces are long enough for */

    struct scenario scenarios[ARRANGEMENTS];
    int starts;
    double random_peaks_w[STARTS_MAX]; /* rising */
    double tail_w; /* the mean of the highest windows, as many as the risk allows */
    int *delays_s; /* by copy */
    double control_limit_w, control_loss;
    struct band aligned, staggered;
    struct answer answer;
};

/* Refuses options that are invalid for any mix. */
bool sizing_terms_check(const struct sizing_terms *terms, struct error *error);

bool sizing_make(const struct mix *mix, const struct sizing_terms *terms, struct arena *arena,
                 struct sizing *sizing, struct warnings *warnings, struct error *error);

static inline bool sizing_is_supported(const struct sizing *sizing)
{
    return sizing->least_risk <= sizing->terms.risk;
}

/* The jobs that the traces support. */
static inline const struct fit *sizing_fit(const struct sizing *sizing)
{
    return sizing_is_supported(sizing) ? &sizing->answer.by_risk : &sizing->answer.by_peaks;
}

/* The length that a trace needs for the risk. */
static inline double sizing_needed_s(const struct sizing *sizing, int trace)
{
    return job_trace_length_s(&sizing->mix.traces[trace]) * sizing->trace_stats[trace].least_risk /
           sizing->terms.risk;
}

/* A length to record, rounded up to whole hours or days. */
struct phrase phrase_of_pilot(double length_s);

/* The peak that this share of the random starts stayed within. */
static inline double sizing_random_peak_w(const struct sizing *sizing, double share)
{
    return sizing->random_peaks_w[(int)ceil(share * (sizing->starts - 1))];
}

static inline double sizing_gpus_at_nameplate(const struct sizing *sizing)
{
    return floor(sizing->terms.budget_w * sizing->gpus / sizing->nameplate_w);
}
