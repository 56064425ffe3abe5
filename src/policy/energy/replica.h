/* One replica, as the straggler control follows it. Times are shares of the baseline's arrival. */
#pragma once

#include <stdbool.h>

#include "base/stats.h"
#include "policy/energy/clock_plan.h"
#include "policy/energy/step.h"

enum { EVIDENCE_STEPS = 2 };

/* When a replica's step arrived, and when it would have on the GPUs as found. */
struct arrival_time {
    double arrival;
    double load;     /* the arrival, over the one that its clocks should have given */
    double as_found; /* by the profile */
    double least;    /* by the clocks alone: no earlier than this */
};

/* What steps are timed against. The arrays have room for each operation. */
struct benchmark {
    const struct pipeline *pipeline;
    struct clock_plan top;
    double *op_s, *finish_s;
};

struct arrival_time time_step(struct benchmark *mark, const struct clock_plan *clock_plan,
                              const double *op_s);

/* When a course should bring a replica in. */
static inline double pace_of(const struct benchmark *mark, const struct clock_plan *clock_plan)
{
    return clock_plan->arrival_s / mark->top.arrival_s;
}

/* A zeroed runner has not been seen yet. */
struct runner {
    struct window loads, least;
    struct window unslowed; /* its arrival under the tuner's plan; 0 if it was slowed */
    enum { KEEPS_UP, SUSPECTED, STRAGGLES } verdict;
    long found;   /* its latest steps in a row on the GPUs as found */
    long cleared; /* the last step in which it was suspected without cause, or 0 */
    int rung;     /* 0 for the tuner's plan */
};

static inline bool runner_lags(const struct runner *runner)
{
    return runner->verdict != KEEPS_UP;
}

/* It lags if its latest steps could not have arrived by `bar`. `step` is the last of them. */
void runner_judge(struct runner *runner, double bar, const struct step *step);
