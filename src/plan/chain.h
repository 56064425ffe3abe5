/* The cheapest clocks for one rank's chain of operations, when a change of clock takes time. */
#pragma once

#include "plan/timeline.h"

enum { OFFERS_MAX = 20 };

/* One operation of the chain. */
struct chain_link {
    const struct curve *curve;
    double ready_s, due_s;
    double price_w; /* roughly what a second sooner is worth, to tell near-equals apart */
    int offer_count, offers_mhz[OFFERS_MAX];

    int core_mhz; /* the result */
    double op_s;
};

struct chain {
    const struct pipeline *pipeline;
    double rise_s, fall_s; /* how long to reckon that a change takes */
    double toll_j;         /* the least that a change must save */
    double end_price_w;    /* of each second until the last operation ends */

    struct chain_link *links;
    int count;

    int bins;
    struct label *labels[2];
    struct passage *passages;
    struct step_back *trail;
};

/* Makes room for `longest` links, and keeps `bins` ways to reach each of a link's offers. */
bool chain_create(int longest, int bins, struct arena *arena, struct chain *chain,
                  struct error *error);

/*
 * Looks for offers that keep to the links' windows and cost less than `rival_j`, in energy beyond
 * idle power plus tolls. Returns that cost and sets the links' results, or returns `rival_j`.
 */
double chain_solve(struct chain *chain, double rival_j);
