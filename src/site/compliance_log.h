/* What a live site has drawn, against its target. */
#pragma once

#include "site/coordinator.h"

/* All but the time include the other loads. */
struct site_sample {
    double at_s; /* since 1970 */
    double target_w, committed_w;
    double measured_w;
    double unmeasured_w; /* the bounds of the GPUs without a fresh reading */
    double shortfall_w;
};

struct site_sample site_sample_of(const struct coordinator *coordinator, double now_s, double at_s);

/* Compliance over consecutive windows. A GPU without a reading counts at its bound. */
struct compliance {
    struct curtailment event; /* unset for the whole time */
    long windows, windows_over;
    double worst_excess_w; /* of a window's mean; below 0 if none was over */
    double peak_w;         /* the greatest mean that was measured */
    double unsecured_s;    /* the time for which the limits in force exceeded the target */
    double worst_shortfall_w;

    double open_s, excess_j, measured_j; /* the window under way */
};

enum { LOGGED_EVENTS = 16, LOGGED_SAMPLES = 480 };

/* Initialise `budget_w` and `window_s`, and zero the rest. */
struct compliance_log {
    double budget_w, window_s;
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
