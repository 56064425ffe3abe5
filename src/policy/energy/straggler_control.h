/*
 * Paces a job's data-parallel replicas, which meet at the end of each step. One that would arrive
 * early is slowed to arrive with the last, whether it has less work or another has turned slow.
 *
 * The straggler control stands between the leader and the tuner, and is used in the same way.
 */
#pragma once

#include "policy/energy/fold.h"
#include "policy/energy/pace.h"
#include "policy/energy/replica.h"
#include "policy/energy/tuner.h"

enum { RUNGS = 140 };

struct straggler_control {
    struct tuner *tuner;
    struct fold fold;
    struct runner *runners; /* one for each replica */
    bool *slowed;

    /* Plans for ever slower paces, made when first needed. They last as long as the tuner's. */
    struct arena arena;
    int plan_order;
    struct benchmark mark;
    struct clock_plan rungs[RUNGS];

    struct pace pace;
    int lagging;
    long lagged; /* for how many steps in a row some replica has */
    long overlook_until;
    struct directive directive; /* the tuner's, for the step being ordered */
};

bool straggler_control_open(struct straggler_control *straggler_control, struct tuner *tuner,
                            int replicas, struct error *error);
void straggler_control_close(struct straggler_control *straggler_control);

/* Takes a step of each replica. On failure the tuner stands aside. */
bool straggler_control_observe(struct straggler_control *straggler_control,
                               const struct step *steps, struct error *error);

/* Call the first for each coming step, and then the second for each replica. */
void straggler_control_prepare(struct straggler_control *straggler_control, long step);
struct directive straggler_control_direct(const struct straggler_control *straggler_control,
                                          int replica);

/* The replicas with less work than the baseline's busiest. */
struct light_replicas {
    double share; /* of all replicas */
    double load;  /* their mean share of that work; 1 if there are none */
};

struct light_replicas
straggler_control_find_light(const struct straggler_control *straggler_control);

/* What kind of step an order makes: "paced", or as the tuner names it. */
const char *straggler_control_name_order(const struct straggler_control *straggler_control,
                                         int order);
