/*
 * When a job's last replica arrives, and how far that can be believed. Replicas may wait for each
 * other inside a pass, and then a slowed one slows the rest. A trial step on the GPUs as found
 * tells whether that is so.
 */
#pragma once

#include <stdbool.h>

/* Paces are shares of the baseline's arrival. Start zeroed. */
struct pace {
    double seen;    /* in the latest steps */
    double trusted; /* the last that was seen with no replica slowed, or any quicker one since */
    double doubt;   /* the time, in steps, that `seen` has lost against that */
    double worst;   /* of the present stragglers, since the last trial */
    long trial;     /* the step that has been ordered as one, or 0 */
    bool wants_trial;
};

struct pace_sample {
    long step;
    double pace;
    double tolerance; /* as a share of it */
    bool any_slowed, any_lags;
};

/* Returns the time, in steps, that has now proved to be lost through our own slowing. */
double pace_observe(struct pace *pace, struct pace_sample sample);

static inline double pace_believed(const struct pace *pace)
{
    return pace->doubt > 0 ? pace->trusted : pace->seen;
}
