/* Chooses a clock for each operation of a pipeline: least energy within a deadline. */
#pragma once

#include "plan/timeline.h"

/* The relative deviations to expect from step to step. */
struct jitter {
    double op, change; /* of each operation's time, and of each clock change's */
    double rank;       /* of all a rank's operations together */
};

struct goal {
    double deadline_s;
    bool held; /* the step lasts until the deadline whatever the plan, as behind a straggler */
    struct jitter jitter;
};

struct plan {
    int *core_mhz;        /* of each operation */
    struct cost baseline; /* at top clocks */
    struct cost cost;     /* its energy includes a held step's wait; its time does not */
    double lower_bound_j;
    double held_baseline_j; /* the baseline's energy with the same wait, for a fair comparison */
};

bool plan_baseline(const struct pipeline *pipeline, struct cost *cost, struct error *error);

/* Refuses a deadline that no clocks can meet. */
bool plan_pipeline(const struct pipeline *pipeline, struct goal goal, struct arena *arena,
                   struct plan *plan, struct error *error);

/* For many deadlines in a row: each solve starts from the one before, and so is quicker. */
struct planner;

/* Takes all of the goal but its deadline. Returns NULL on failure. */
struct planner *planner_create(const struct pipeline *pipeline, struct goal goal,
                               struct arena *arena, struct error *error);
bool planner_solve(struct planner *planner, double deadline_s, struct arena *arena,
                   struct plan *plan, struct error *error);

/* A lower bound on the energy of any plan within the deadline. */
double planner_bound_j(struct planner *planner, double deadline_s);

/*
 * The job's own curve: up to `points` plans, from no slowdown to the least energy. Each gets less
 * search effort than a single plan would.
 */
bool plan_frontier(const struct pipeline *pipeline, int points, struct arena *arena,
                   struct curve *frontier, struct error *error);
