/*
 * What a meter says of the other load under one limit: all that it measures, less the GPUs' draw.
 * It is told the time, the readings and that draw.
 */
#pragma once

#include <stdbool.h>

#include "base/util.h"

struct meter_terms {
    double age_s;  /* the most by which a reading lags, and the longest that it stays the same */
    double margin; /* a share of the other load that is measured */
};

#define REPORT_DELAY_S 3 /* the longest that a change in the GPUs' draw goes unreported */

/* The most that passes from the taking of a reading until it is judged. */
static inline double meter_lag_s(struct meter_terms terms)
{
    return terms.age_s + REPORT_DELAY_S;
}

struct meter_reading {
    double power_w; /* the sum of its parts, such as PDUs */
    int parts;
};

/* What else is known of a limit at one moment. */
struct limit_load {
    double limit_w;
    double stated_w; /* its other load, as the operator gave it */
    double drawn_w;  /* by the GPUs that have readings */
    double unread_w; /* the bounds of the rest */
    double idle_w;   /* the part of `stated_w` that belongs to idle and unread GPUs */
};

enum meter_health {
    METER_ABSENT,   /* the limit has never had a reading */
    METER_UNPROVEN, /* its first is yet to change */
    METER_SOUND,
    METER_STALE,
    METER_FEWER_PARTS,
    METER_MORE_PARTS,
    METER_TOO_LOW,
    METER_TOO_HIGH,
};

/* What one leader leaves to the next, so that a fault which began before it is still seen. */
struct meter_record {
    int parts;
    double excess_w; /* by which the count was above the stated load */
};

enum { METER_PERIODS = 5 };

/* It starts zeroed. */
struct site_meter {
    enum meter_health health;
    double other_w;    /* the most that readings allow; without them, at least what was stated */
    double counted_w;  /* with the margin, and what idle GPUs would add */
    double reported_w; /* for the record of what the site drew */
    double reported_s; /* when that last was `other_w` */

    /* These two may be set between updates. A meter that an answer leaves out has no parts. */
    struct meter_reading latest;
    struct meter_record inherited;

    int parts;                   /* that a whole reading has */
    double no_more_s;            /* when one last had no more than that */
    double waiting_w, waiting_s; /* a new reading, and when it appeared; 0 once it is judged */
    double sound_w, sound_s;     /* the last that was not refused, and when it was judged */
    double least_other_w;        /* that it allows */

    double period_s;
    struct meter_period {
        double least_drawn_w, most_drawn_w, most_idle_w;
        double least_other_w; /* the highest lower bound from any of its readings */
        double most_other_w;  /* the lowest upper bound */
        double most_busy_w;   /* the same, if all idle GPUs were to start work */
        double most_wanted_w;
    } periods[METER_PERIODS]; /* the newest first, each half as long as a reading may lag */
};

/* Call several times a second. */
void site_meter_update(struct site_meter *meter, struct meter_terms terms, struct limit_load load,
                       double now_s);

static inline struct meter_record site_meter_record(const struct site_meter *meter, double stated_w)
{
    return (struct meter_record){meter->parts, greater(meter->counted_w - stated_w, 0)};
}
