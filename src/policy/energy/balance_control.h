/*
 * Serves a loop whose microbatches vary in size. It scales each step to one reference size, so that
 * the other policies see a steady job whose replicas are all alike. And it sets the terms on which
 * the ranks slow themselves within each step, to arrive with the heaviest (rank/balancer.h).
 */
#pragma once

#include "policy/energy/balance_planner.h"

struct balance_control {
    const struct job_model *model;
    struct replica_balance *balance;
    struct balance_history *history;
    struct arena arena, reference_arena;

    enum { STEADY, GATHERING, SCALING } stage;
    int odd_steps; /* grows while steps differ, and shrinks while they do not */
    int latest_order;
    double latest_tokens, *latest_s; /* the first microbatch's, and each replica's last pass's */
    bool by_forward; /* the reference steps are gathered for a job that sizes do not explain */
    bool sized;      /* they have all their sizes */
    int gathered;
    int strays; /* steps in a row that differ from them in that */

    struct size_model sizes;
    const struct step *const *next, *const *end; /* the steps that have yet to be passed on */
    const struct step *latest_steps;
    struct step *scaled;
    struct step_parts parts;

    struct balance_planner planner;
    struct window loads;
};

/* Close it even if this fails. */
bool balance_control_open(struct balance_control *control, const struct job_model *model,
                          struct replica_balance *balance, struct balance_history *history,
                          struct error *error);
void balance_control_close(struct balance_control *control);

/*
 * Takes a step of each replica. Sets `restarts` if the steps to come will not compare with earlier.
 */
bool balance_control_observe(struct balance_control *control, const struct step *steps,
                             bool *restarts, struct error *error);

/*
 * Gives the steps for the other policies, a call for each, and then NULL. Those of a steady job are
 * as they came. The reference steps are held back until all are known.
 */
const struct step *balance_control_next(struct balance_control *control);

static inline bool balance_control_wants_baseline(const struct balance_control *control)
{
    return control->stage == GATHERING;
}

/* Whether it has found that no size explains the steps, so that probing them would be of no use. */
static inline bool balance_control_wants_safe_clock(const struct balance_control *control)
{
    return control->stage == SCALING && control->by_forward && control->sizes.learnt == 0 &&
           control->model->tuning.phase != SAFE_CLOCK && control->model->tuning.phase != STOPPED;
}

/* Whether replicas still differ by chance, which the heaviest's steps alone may not show. */
static inline bool balance_control_sees_variation(const struct balance_control *control)
{
    return control->by_forward &&
           (control->stage != SCALING ||
            control->sizes.curves.kinds[FIRST_FORWARD].deviation > MOST_VARIATION / 2);
}

/* The terms for a step with these clocks, or NULL if its ranks are all to run alike. */
const struct balance_terms *balance_control_direct(const struct balance_control *control,
                                                   struct directive directive);
