/* A short run's steps, which of them are steady, and the figures and intervals that those give. */
#pragma once

#include "analysis/runs/job_figures.h"
#include "base/arena.h"
#include "base/stats.h"

enum work_unit {
    BY_TOKEN = REAL_TOKENS,
    BY_PADDED_TOKEN = PADDED_TOKENS,
    BY_SAMPLE = DATA_SAMPLES,
    BY_STEP = COUNT_UNITS,
    BY_RUN = BY_STEP + 1, /* the whole of one that counted nothing */
    WORK_UNITS = BY_RUN + 1
};

/* Sets of units are bit masks. */
#define UNIT(unit) (1U << (unit))

/* The one that says most about the useful work, or WORK_UNITS if the set is empty. */
enum work_unit best_unit(unsigned units);

/* A job's steps, counts and losses, in order of arrival. Zero it, and set the arena. */
struct job_history {
    struct arena *arena;
    struct event *events; /* a loss is a label's `number`; none has text */
    int count, capacity;
};

/* Keeps the event in the history `self`, if it is one of those. */
void job_history_add(void *self, const struct event *event);

/* One step; or several, if the job counted their work together. */
struct timed_step {
    double end_s, time_s;
    double energy_j;         /* NAN if unknown */
    double work[WORK_UNITS]; /* in this step */
    double done[WORK_UNITS]; /* by its end */
    bool steady;

    double loss; /* the mean of those that the job logged after it */
    int losses;
};

struct step_series {
    int count;
    struct timed_step *steps;
    unsigned units;     /* that they have work in */
    int marked;         /* steps that were read, which is at least `count` */
    int steady, slow;   /* the second are irregular ones that were left out after the warm-up */
    double steady_s;    /* how long the steady ones would take if all were typical */
    double unmetered_s; /* since the last step whose energy is known */
    bool diverged;      /* the latest loss is infinite or not a number */
};

/* Fewer steady steps than this give no figures. */
enum { STEADY_STEPS_MIN = 3 };

/* An irregular step is left out only if there are this many others for each. */
enum { RARE_STEP_ONE_IN = 20 };

/* Reads up to `most` of the marked steps. Returns false if memory runs out. */
bool step_series_make(struct job_history *history, const struct event_totals *totals,
                      const struct recording *recording, int most, struct arena *arena,
                      struct step_series *series);

/* Each margin is that of a 95% interval, as a share of its value, and allows nothing for drift. */
struct step_cost {
    struct estimate energy, time;
};

/* The joules and seconds for one of the unit, in the steady steps. */
struct step_cost step_series_cost(const struct step_series *series, enum work_unit unit);

/* The second run's costs as multiples of the first's. */
struct step_cost step_series_compare(const struct step_series *from, const struct step_series *to,
                                     enum work_unit unit);

/* The work done by the first and the last loss that was logged. Both are 0 without any. */
struct loss_span {
    double first, last;
};

struct loss_span step_series_loss_span(const struct step_series *series, enum work_unit unit);

/* Two runs' mean losses over the same work, which ends at `done`. All are NAN if there is none. */
struct loss_match {
    double done, from, to;
};

struct loss_match step_series_match_loss(const struct step_series *from,
                                         const struct step_series *to, enum work_unit unit);
