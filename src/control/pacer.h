/*
 * Paces a job's data-parallel replicas, which meet at the end of each step. One that would arrive
 * early is slowed to arrive with the last, whether it has less work or another has turned slow.
 *
 * The pacer stands between the leader and the tuner, and is used in the same way.
 */
#pragma once

#include "control/fold.h"
#include "control/pace.h"
#include "control/runner.h"
#include "control/tuner.h"

enum { RUNGS = 140 };

struct pacer {
    struct tuner *tuner;
    struct fold fold;
    struct runner *runners; /* one for each replica */
    bool *slowed;

    /* Plans for ever slower paces, made when first needed. They last as long as the tuner's. */
    struct arena arena;
    int plan_order;
    struct benchmark mark;
    struct course rungs[RUNGS];

    struct pace pace;
    int lagging;
    long lagged; /* for how many steps in a row some replica has */
    long overlook_until;
    struct directive directive; /* the tuner's, for the step being ordered */
};

bool pacer_open(struct pacer *pacer, struct tuner *tuner, int replicas, struct error *error);
void pacer_close(struct pacer *pacer);

/* Takes a step of each replica. On failure the tuner stands aside. */
bool pacer_observe(struct pacer *pacer, const struct step *steps, struct error *error);

/* Call the first for each coming step, and then the second for each replica. */
void pacer_prepare(struct pacer *pacer, long step);
struct directive pacer_direct(const struct pacer *pacer, int replica);

/* The replicas with less work than the baseline's busiest. */
struct light_replicas {
    double share; /* of all replicas */
    double load;  /* their mean share of that work; 1 if there are none */
};

struct light_replicas pacer_find_light(const struct pacer *pacer);

/* What kind of step an order makes: "paced", or as the tuner names it. */
const char *pacer_name_order(const struct pacer *pacer, int order);
