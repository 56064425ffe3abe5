/*
 * Decides, inside one rank, whether its host may launch the next segment of work now. The host and
 * the GPU are at different marks, so it is told of each separately.
 */
#pragma once

#include "base/stats.h"
#include "plan/graph.h"
#include "policy/budget/pause_table.h"
#include "policy/budget/power_model.h"

#define LONGEST_PAUSE_S 60

/* A mark at which the job may pause. */
struct pause_place {
    enum activity activity; /* that follows; BETWEEN_PASSES at the start of a step */
    struct op op;           /* if that is a pass */
};

/* The work in one kind of segment, which is known by its first activity. */
struct work_forecast {
    uint64_t step;                /* the host's, when one last ended */
    struct window work_j, ratios; /* the second to the segment before */
    double most_j;                /* that it is likely to have */
    double most_ratio;            /* likewise; 0 if the segment before is no guide */
};

struct pauser {
    struct pause_table *table; /* NULL unless pauses hold a budget */
    struct pause_row *row;
    double earlier_j, earlier_paused_s; /* of the row's earlier ranks */
    struct power_model model;
    struct work_forecast forecasts[ACTIVITIES];

    bool staged; /* it knows that the job is a pipeline, whose segments are its steps */

    /* The host. */
    uint64_t passed;
    struct pause_place latest, next;
    double held_s;  /* since when it has waited before the next; or INFINITY */
    double level_s; /* when no other rank was last behind it */

    /* The GPU. */
    int queued[ACTIVITIES]; /* the segments that it has yet to begin */
    enum activity running;  /* IN_PAUSE if none is */
    double running_from_j, finished_j;

    /* What all the rows have used above the budget, and not yet made up for. */
    double debt_j, debt_s;
    double seen_j[PAUSE_ROWS];
};

/* Joins the table. `pauser` must be zeroed. */
void pauser_open(struct pauser *pauser, struct pause_table *table, int ranks, double now_s);
void pauser_close(struct pauser *pauser);

/* Whether the host must wait before a mark. Ask until it need not. */
bool pauser_holds(struct pauser *pauser, struct pause_place place, double now_s);

/* The host goes on, with the mark in its stream if `marked`. Returns whether a segment begins. */
bool pauser_pass(struct pauser *pauser, struct pause_place place, bool marked);

/* The GPU has passed a mark. Where its host waited, that begins IN_PAUSE. */
void pauser_reach(struct pauser *pauser, enum activity activity, bool begins_segment, double at_s);

/* Tells the other ranks and the session how this one stands. Without that, nothing is held. */
void pauser_post(struct pauser *pauser, const char *gpu_uuid, double limit_w,
                 struct counter_step step, double now_s);
