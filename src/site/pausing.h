/*
 * Chooses the jobs that must pause for a site to reach its target, early enough for each to stop in
 * time, and finds the grid events that it may still miss.
 */
#pragma once

#include "site/curtailment.h"
#include "site/job_list.h"

struct event_risk {
    struct curtailment event;
    double shortfall_w; /* that no limit or pause can shed, with the jobs that run now */
    double late_s;      /* after its start, by when the ramp and the pauses will have ended */
};

enum { RISKS_MAX = 8 };

struct pause_plan {
    double beyond_limits_w; /* the excess over the target with every share at its minimum */
    double shortfall_w;     /* the part of that excess which remains after pausing jobs */
    double ahead_s;         /* how far ahead the slowest job looks */
    bool some_are_stopping;
    int risk_count;
    struct event_risk risks[RISKS_MAX]; /* the earliest */
};

/* Sets each job's `pause`. */
bool pauses_plan(struct job_list *list, const struct target_ramp *target, struct pause_plan *plan,
                 struct error *error);
