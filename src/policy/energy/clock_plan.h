/*
 * A clock for each operation of a step, as ranks are ordered to run it, and how such plans are
 * made: with caution, under a power limit, and in pairs that alternate.
 */
#pragma once

#include "base/stats.h"
#include "plan/planner.h"

/* The clocks for one step of one replica. */
struct directive {
    int id;
    const int *core_mhz;      /* of each operation, with 0 for unlocked; NULL for the baseline */
    const double *handover_s; /* see timeline.h; NULL to ask for each clock as a pass ends */
    bool held;                /* even a pipeline keeps its clock between steps */
};

struct clock_plan {
    struct directive directive;
    struct cost cost;
    double arrival_s;
    double *op_s;
    double *busy_s; /* each rank's working time */
};

/* Predicts a step at these clocks. The caller sets the directive's id. */
bool clock_plan_make(const struct pipeline *pipeline, const int *core_mhz, struct arena *arena,
                     struct clock_plan *clock_plan, struct error *error);

/* When a replica is ready to synchronise with the others, which is before its optimizer runs. */
double arrival_of(const struct graph *graph, const double *finish_s);

/* How pessimistic a live plan is about its profile. */
struct caution {
    double stretch; /* lower clocks are taken to add so much more time, as a share of theirs */
    double doubt;   /* and this share of what they would add to compute-bound work, */
    double spare;   /* less this share of the operation, for which the plan's aim leaves room */
    struct jitter jitter;
};

/* Plans for a step that is longer than the baseline's by the share `slowdown`. */
bool plan_cautiously(const struct pipeline *pipeline, struct caution caution, double slowdown,
                     bool held, struct arena *arena, struct plan *plan, struct error *error);

/* Under a power limit, each pass runs at the highest clock whose power fits. */

/* The limits that a profile covers: the most that any pass draws at its lowest and top clocks. */
struct power_range {
    double lowest_w, top_w;
};

struct power_range profile_power_range(const struct profile *profile);

/* Copies a profile without the points that draw more. Each curve keeps its lowest point. */
bool profile_under_limit(const struct profile *profile, double limit_w, struct arena *arena,
                         struct profile *capped, struct error *error);

/* Predicts a step with no clock locked, under a limit on each rank. */
bool predict_under_limit(const struct pipeline *pipeline, double limit_w, struct cost *cost,
                         struct error *error);

/*
 * Dithering uses what a loop's plan leaves of the allowed slowdown. Clocks come in steps of about
 * 1% and a profile is never exact, so a plan falls short. A share of the steps then runs under a
 * slower plan, and that share follows what both plans are measured to take.
 */

/* A zeroed one never asks for a step. */
struct dither {
    struct clock_plan clock_plan;
    double predicted_extra; /* slowdown, over the plan's */
    struct tally extra;     /* the same, measured */
    double credit;          /* in turns */
    long left;              /* steps of the present turn */
    bool due;               /* in that turn */
};

/* Makes the slower plan, with the next order id, if it would save more than `plan`. */
bool dither_open(struct dither *dither, const struct pipeline *pipeline, const struct plan *plan,
                 double allowed, int *last_order, struct arena *arena, struct error *error);

/*
 * Whether the next step should be a slower one, if the plan leaves `unused` of the slowdown. The
 * plans take turns of `turn_steps`, since a change of clock can outlast a short step.
 */
bool dither_is_due(struct dither *dither, double unused, long turn_steps);
