/*
 * The instant plan has shared out the slack, which gives each rank its windows. chain.c then finds
 * the rank's best clocks within them: it drops the changes that do not pay, asks for a rise as many
 * passes early as it takes, and holds one clock where passes are too short for more.
 *
 * Each operation is offered only a few clocks, and later rounds look around the last one's choice.
 */
#include "plan/switching.h"

#include <math.h>
#include <stdlib.h>
#include <stdio.h>

#include "plan/chain.h"
#include "plan/windows.h"

static double K(const char *n, double d) { const char *v = getenv(n); return v ? atof(v) : d; }
static int ROUNDS, REACH, RUNGS, BINS; static double TOLL, CAUTION, PRICE;

struct fitting {
    const struct pipeline *pipeline;
    const struct relaxation *relaxation;
    struct windows windows;
    struct chain chain;
    int *core_mhz;
};

static void offer(struct link *link, int core_mhz)
{
    const struct point *points = link->curve->points;

    if (core_mhz > points[0].core_mhz || core_mhz < points[link->curve->count - 1].core_mhz)
        return;
    for (int i = 0; i < link->offer_count; i++)
        if (link->offers_mhz[i] == core_mhz)
            return;
    if (link->offer_count < OFFERS_MAX)
        link->offers_mhz[link->offer_count++] = core_mhz;
}

/* The place of the lowest clock that is at least `core_mhz`. */
static int place_of(const struct curve *curve, int core_mhz)
{
    int place = 0;

    while (place + 1 < curve->count && curve->points[place + 1].core_mhz >= core_mhz)
        place++;
    return place;
}

static void offer_place(struct link *link, int place)
{
    if (place >= 0 && place < link->curve->count)
        offer(link, link->curve->points[place].core_mhz);
}

static void offer_nearby(struct chain *chain)
{
    for (int i = 0; i < chain->count; i++) {
        struct link *link = &chain->links[i];
        int place = place_of(link->curve, link->core_mhz);

        offer_place(link, 0);
        for (int step = 1; step <= REACH; step++) {
            offer_place(link, place - step);
            offer_place(link, place + step);
        }
        offer(link, chain->links[(i + 1) % chain->count].core_mhz);
        offer(link, chain->links[(i + chain->count - 1) % chain->count].core_mhz);
    }
}

/* The same few clocks for every operation, so that any stretch of them can hold one. */
static void offer_ladder(struct chain *chain)
{
    const struct curve *curve = chain->links->curve;
    int lowest = 0;

    for (int i = 0; i < chain->count; i++)
        lowest = max_int(lowest, place_of(curve, chain->links[i].core_mhz));
    for (int i = 0; i < chain->count; i++)
        for (int rung = 1; rung <= RUNGS; rung++)
            offer(&chain->links[i], curve->points[rung * lowest / RUNGS].core_mhz);
}

static double fastest_s(const struct curve *curve)
{
    double least_s = INFINITY;

    for (int i = 0; i < curve->count; i++)
        least_s = lesser(least_s, curve->points[i].time_s);
    return least_s;
}

/* Leaves each operation time for the next. */
static void settle_dues(struct chain *chain, const double *due_s, bool lenient)
{
    struct link *links = chain->links;
    double finish_s = 0;

    for (int i = 0; i < chain->count; i++) {
        finish_s = greater(finish_s, links[i].ready_s) + links[i].curve->points[0].time_s;
        links[i].due_s = greater(due_s[i], lenient ? finish_s : 0) * (1 + 1e-13);
    }
    for (int i = chain->count - 1; i > 0; i--)
        links[i - 1].due_s =
            lesser(links[i - 1].due_s, links[i].due_s - fastest_s(links[i].curve) + 1e-13 * links[i].due_s);
}

static void fit_rank(struct fitting *fitting, int rank, int round, double rent)
{
    const struct graph *graph = fitting->pipeline->graph;
    struct windows *windows = &fitting->windows;
    struct chain *chain = &fitting->chain;
    int first = graph->first[rank];

    windows_open(windows, rank, round % 2 ? PIN_EARLY : PIN_LATE);
    chain->count = graph->first[rank + 1] - first;
    for (int i = 0, op = first; i < chain->count; i++, op++)
        chain->links[i] = (struct link){
            .curve = profile_curve(fitting->pipeline->profile, graph->ops[op]),
            .ready_s = windows->ready_s[op],
            .due_s = windows->due_s[op],
            .price_w = greater(PRICE - rent, 0) * relaxation_price_w(fitting->relaxation, op),
            .rent_w = rent * relaxation_price_w(fitting->relaxation, op),
            .offer_count = 1,
            .offers_mhz = {fitting->core_mhz[op]},
            .core_mhz = fitting->core_mhz[op],
            .op_s = windows->op_s[op],
        };
    settle_dues(chain, windows->due_s + first, false);

    double present_j = chain_solve(chain, INFINITY);
    offer_nearby(chain);
    if (round < K("LR", 1) || rent > 0 || isinf(present_j))
        offer_ladder(chain);
    if (getenv("W") && isinf(present_j)) printf("[inf r%d k%d]", round, rank);
    if (isinf(chain_solve(chain, present_j))) {
        settle_dues(chain, windows->due_s + first, true);
        chain_solve(chain, INFINITY);
    }
    for (int i = 0, op = first; i < chain->count; i++, op++) {
        fitting->core_mhz[op] = chain->links[i].core_mhz;
        windows->op_s[op] = chain->links[i].op_s;
    }
}

bool fit_to_switching(const struct pipeline *pipeline, const struct relaxation *relaxation,
                      double limit_s, double jitter, int *core_mhz, struct error *error)
{
    ROUNDS = (int)K("ROUNDS", 4); REACH = (int)K("REACH", 2); RUNGS = (int)K("RUNGS", 8); BINS = (int)K("BINS", 4);
    TOLL = K("TOLL", 0.002); CAUTION = K("CAUTION", 1); PRICE = K("PRICE", 1);
    SCRATCH(scratch);
    const struct graph *graph = pipeline->graph;
    const struct profile *profile = pipeline->profile;
    struct fitting fitting = {pipeline, relaxation, .core_mhz = core_mhz};

    fitting.chain = (struct chain){
        .pipeline = pipeline,
        .rise_s = pipeline->switch_s * (1 + CAUTION * jitter),
        .fall_s = pipeline->switch_s * K("FS", 1 / (1 + jitter)),
        .toll_j = TOLL * profile_top_power_w(profile) * pipeline->switch_s,
        .end_price_w = graph->ranks == 1 ? relaxation->time_price_w : 0,
    };
    if (!windows_create(graph, profile->transfer_s, limit_s, &scratch, &fitting.windows, error) ||
        !chain_create(graph_longest_rank(graph), BINS, &scratch, &fitting.chain, error))
        return false;
    int anneal = (int)K("AN", 0);
    for (int op = 0; op < graph->count; op++)
        fitting.windows.op_s[op] =
            curve_at_clock(profile_curve(profile, graph->ops[op]), anneal ? 99999 : core_mhz[op]).time_s;
    double rent = K("RENT", 1);
    for (int round = 0; round < ROUNDS + anneal; round++, rent *= K("DECAY", 0.5))
        for (int rank = 0; rank < graph->ranks; rank++)
            fit_rank(&fitting, K("REV", 0) ? graph->ranks - 1 - rank : rank, round, round < anneal ? rent : 0);
    return true;
}
