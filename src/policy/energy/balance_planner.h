/*
 * Sets the terms on which a loop's ranks slow themselves: which clocks they may use, and how early.
 */
#pragma once

#include "policy/energy/size_model.h"
#include "policy/job_model.h"

struct balance_planner {
    const struct job_model *model;
    const struct size_model *sizes;

    struct balance_terms terms;
    double margin;                   /* that the measured losses call for */
    double energies[RESPONSE_KNOTS]; /* of a pass at each knot, as a share of that as found */
    struct window calls_s;           /* which the caller adds to */
    struct window lags_s;
};

struct balance_planner balance_planner_start(const struct job_model *model,
                                             const struct size_model *sizes);

/* Takes each replica's step, if that was balanced. These two need a plan or a safe clock. */
void balance_planner_observe(struct balance_planner *planner, const struct step *steps);
void balance_planner_update(struct balance_planner *planner);

/* How long the driver's call usually takes. */
double balance_planner_call_s(const struct balance_planner *planner);

/* A pass's energy over that as found, at the clock that adds the share `added` to its time. */
double balance_planner_energy_share(const struct balance_planner *planner, double added);
