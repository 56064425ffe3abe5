/* The results of holding a live job to its budget. Any figure may be NAN. */
#pragma once

#include "base/stats.h"
#include "policy/budget/allowance.h"

struct work_rates {
    double seconds; /* that it was measured over */
    double per_s, per_j;
    double power_w;
};

/* Each time is that of the mean GPU, and each energy that of all. */
struct pause_result {
    double paused_s, paused_j;
    double marked_s, marked_j; /* from the job's first mark to its latest */
    double shortest_window_s;  /* that pauses could hold, at the end */
};

struct budget_result {
    const char *lever; /* the name of the one that held the budget; NULL if none could */
    bool pauses;       /* were that */
    struct pause_result paused;

    struct terms terms; /* with the latest budget, for the whole job */
    bool budget_changed;
    double node_share; /* of that, which these GPUs were given */

    double site_limited_share; /* of the time, in which a site's grant was the lower budget */
    double least_grant_w;      /* for these GPUs together, in that time */

    double over;                   /* the share of windows above the budget */
    double over_in_baseline_trial; /* the part of that caused by measuring the uncontrolled job */
    double peak_w;
    double unread_share; /* of the time, which those leave out */

    double throttled_share;      /* of the time; NAN if clocks and limits could not be changed */
    int concurrency, batch_size; /* the latest; 0 unless batches were steered */
    bool update_breaks;          /* the budget, outside generation */

    const char *unit;
    struct work_rates run, uncontrolled;
    bool never_held; /* so the two are the same */

    struct estimate speed_change, efficiency_change; /* of the run, against its work uncontrolled */
    double cost_known_s; /* how long a run would measure those; NAN if this has, or none would */
};
