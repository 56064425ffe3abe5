/*
 * Follows a job's steps without acting on them. It measures how long this node's GPUs wait for
 * other ranks, and forecasts what `run` would save. It keeps its own table of the ranks that report
 * here, which under `measure` are only this node's.
 */
#pragma once

#include "policy/energy/forecast.h"
#include "session/rank_table.h"

/* In seconds of one GPU. */
struct waited {
    double ranks_s, pipeline_s;
};

/* A zeroed one is ready for use. */
struct observer {
    struct waited waited; /* which grows until the caller takes it */

    struct rank_table table;
    bool outdated; /* a rank has joined since that was made */
    bool partial;  /* the job has other ranks too */
    bool shares_gpus;
    bool has_forecast; /* or has failed to make one, for any graph */
    bool staged;       /* it has shown the passes of a pipeline */
    long steps;
    struct window steps_s;
    int loop_changes; /* as in energy_control.h */

    /* All of this belongs to one graph. */
    struct arena arena;
    bool has_graph;
    struct graph graph;
    struct step *replicas;
    struct step_parts *parts;
    struct window *gaps_s;
    int mismatches;
    struct tally late_sizes;
    struct observed_job job;
    long forecast_steps; /* that the latest forecast went by */
};

/* Takes a copy of a report from one of the job's `ranks`. */
void observer_add_report(struct observer *observer, const struct rank_table *ranks,
                         const struct link *link, const struct step_report *report);

/* Takes every step that all ranks have now reported. `as_found` says that no GPU has been changed.
 */
void observer_update(struct observer *observer, bool as_found);

/* Whether there is now enough for a first forecast, or for a clearly better one. */
bool observer_forecast_is_due(const struct observer *observer, bool job_ended);

/* Fails with the reason for the user. It leaves the forecast's user as it is. */
bool observer_forecast(struct observer *observer, struct saving_forecast *forecast,
                       struct error *error);

void observer_free(struct observer *observer);
