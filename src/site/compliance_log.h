/* What a live site has drawn, and whether that kept to its budget and to the grid's limits. */
#pragma once

#include "site/coordinator.h"

#define SAMPLE_HOLDS_S 2 /* any longer between two samples is a gap */

/* The powers are the whole site's, with its other loads, unless they say otherwise. */
struct site_sample {
    double at_s; /* since 1970 */
    double budget_w, target_w, committed_w;
    double measured_w;
    double unmeasured_w; /* the bounds of the GPUs without a fresh reading */
    double shortfall_w;
    double other_w;        /* the part of `measured_w` that is not the GPUs' */
    double meter_w;        /* the latest good reading of the site's own meter, or NAN */
    bool other_is_metered; /* and is not the configured constant */
    bool bounds_hold;      /* no GPU can be above the bound that it is counted at */
    bool is_in_charge;     /* its coordinator held the leader record, or as an observer had NATS */
};

/* If the coordinator has lost the leader record or the broker, clear its last two fields. */
struct site_sample site_sample_of(const struct coordinator *coordinator, double now_s, double at_s);

static inline bool sample_is_known(const struct site_sample *sample)
{
    return sample->unmeasured_w == 0 || sample->bounds_hold;
}

/* Whether its readings alone show the load fairly. A large site always lacks a few. */
static inline bool sample_is_mostly_measured(const struct site_sample *sample)
{
    return sample->unmeasured_w <= 0.1 * (sample->measured_w - sample->other_w);
}

/* Time is measured if every GPU was read, and bounded if limits held the rest. All else is unknown.
 */
struct load_totals {
    double measured_s, bounded_s, unknown_s;
    double measured_j, unmeasured_j, other_j, metered_s; /* in the time that is known */
    double mostly_measured_s, mostly_measured_j;
    double meter_s, meter_j;
    double target_s, target_j, committed_s, committed_j;
};

/*
 * Compliance over windows that begin at multiples of `window_s` by the clock, and are cut at the
 * ends of the time that is judged. A window is missed if what was measured, or the meter, was above
 * the limit. It is met if all its time is known, and it fits with unread GPUs at their bounds.
 */
struct compliance {
    struct curtailment event; /* zeroed for the budget */
    double window_s, until_s;

    long windows, windows_missed, windows_unknown;
    long windows_over;     /* with unread GPUs at their bounds, and gaps left out */
    double worst_excess_w; /* likewise, of a window's mean; below 0 if none was over */
    double missed_by_w;
    double peak_w;      /* the greatest mean that was measured */
    double unsecured_s; /* the time for which the limits in force exceeded the target */
    double worst_shortfall_w;
    struct load_totals totals;

    struct open_window {
        double seconds, sampled_s, unknown_s;
        double limit_w, measured_j, excess_j;
        double meter_s, meter_j;
    } open;
};

/* `event` is NULL for the budget. */
struct compliance compliance_begin(const struct curtailment *event, double window_s, double from_s);

/* The sample holds from its own time until `to_s`. Any time since the last one ended is unknown. */
void compliance_add(struct compliance *compliance, const struct site_sample *sample, double to_s);

/* Likewise counts the time until `to_s`, and judges the last window even if it is not whole. */
void compliance_end(struct compliance *compliance, double to_s);

/* What the other load rests on; NULL if no time is known. */
static inline const char *other_load_name(const struct load_totals *totals)
{
    double known_s = totals->measured_s + totals->bounded_s;

    if (totals->metered_s == 0)
        return known_s > 0 ? "configured" : NULL;
    return known_s - totals->metered_s < 1e-3 ? "metered" : "mixed";
}

enum verdict { VERDICT_MET, VERDICT_UNKNOWN, VERDICT_MISSED }; /* from best to worst */

static inline enum verdict compliance_verdict(const struct compliance *compliance)
{
    if (compliance->windows_missed)
        return VERDICT_MISSED;
    return compliance->windows_unknown || !compliance->windows ? VERDICT_UNKNOWN : VERDICT_MET;
}

static inline const char *verdict_name(enum verdict verdict)
{
    return verdict == VERDICT_MET ? "met" : verdict == VERDICT_MISSED ? "missed" : "unknown";
}

enum { LOGGED_EVENTS = 16, LOGGED_SAMPLES = 480 };

/* What one coordinator has seen. Initialise `window_s`, and zero the rest. */
struct compliance_log {
    double window_s;
    struct site_sample latest;
    struct compliance whole; /* against the budget */
    int event_count;
    struct compliance events[LOGGED_EVENTS]; /* the latest */

    /* Each sample is the maximum over `stride_s`. When the array is full, the stride doubles. */
    int sample_count;
    double stride_s;
    struct site_sample samples[LOGGED_SAMPLES];
};

/* The previous sample is taken to have held until this one. */
void compliance_log_add(struct compliance_log *log, struct site_sample sample,
                        const struct curtailments *curtailments);
