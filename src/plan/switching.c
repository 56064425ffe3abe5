/*
 * The plan for instant changes has shared out the slack, which gives each rank its windows. chain.c
 * then finds the rank's best clocks within them: it drops the changes that do not pay, asks for a
 * rise as many passes early as it takes, and holds one clock where passes are too short for more.
 * To keep that quick, each operation has only a few clocks as options.
 *
 * An operation that then runs faster than planned has slack that it cannot use. So it is capped in
 * the relaxation, which hands that slack to others, and all is done again.
 */
#include "plan/switching.h"

#include <math.h>

#include "plan/chain.h"
#include "plan/rounding.h"

enum {
    ROUNDS = 3,
    LONE_ROUNDS = 8,
    DIVES = 2,
    NEIGHBOURS = 2,      /* clocks offered on each side of an operation's present one */
    COMMON_OPTIONS = 10, /* clocks offered to all operations alike */
    BINS = 4,            /* for each option */
    LONE_BINS = 24,      /* the same for a single rank, whose one window is the whole step */
};

#define CHANGE_PENALTY 0.002 /* of the energy that a rank uses while a change takes place */
#define UNUSED_SLACK 0.02    /* of an operation's time, from which it is capped */
#define DUE_TOLERANCE 1e-13

struct fitting {
    const struct pipeline *pipeline;
    struct relaxation relaxation;
    struct op_windows windows;
    struct chain chain;
    int *instant_mhz, *core_mhz;
};

static void add_option(struct chain_link *link, int core_mhz)
{
    const struct point *points = link->curve->points;

    if (core_mhz > points[0].core_mhz || core_mhz < points[link->curve->count - 1].core_mhz)
        return;
    for (int i = 0; i < link->option_count; i++)
        if (link->options_mhz[i] == core_mhz)
            return;
    if (link->option_count < OPTIONS_MAX)
        link->options_mhz[link->option_count++] = core_mhz;
}

/* The index of the lowest clock that is at least `core_mhz`. */
static int index_of(const struct curve *curve, int core_mhz)
{
    int index = 0;

    while (index + 1 < curve->count && curve->points[index + 1].core_mhz >= core_mhz)
        index++;
    return index;
}

static void add_option_at(struct chain_link *link, int index)
{
    if (index >= 0 && index < link->curve->count)
        add_option(link, link->curve->points[index].core_mhz);
}

static void add_nearby_options(struct chain *chain)
{
    for (int i = 0; i < chain->count; i++) {
        struct chain_link *link = &chain->links[i];
        int index = index_of(link->curve, link->core_mhz);

        add_option_at(link, 0);
        for (int step = 1; step <= NEIGHBOURS; step++) {
            add_option_at(link, index - step);
            add_option_at(link, index + step);
        }
        add_option(link, chain->links[(i + 1) % chain->count].core_mhz);
        add_option(link, chain->links[(i + chain->count - 1) % chain->count].core_mhz);
    }
}

/* The same few clocks for every operation, so that any run of them can hold one. */
static void add_common_options(struct chain *chain)
{
    const struct curve *curve = chain->links->curve;
    int lowest = 0;

    for (int i = 0; i < chain->count; i++)
        lowest = max_int(lowest, index_of(curve, chain->links[i].core_mhz));
    for (int i = 0; i < chain->count; i++)
        for (int step = 1; step <= COMMON_OPTIONS; step++)
            add_option(&chain->links[i], curve->points[step * lowest / COMMON_OPTIONS].core_mhz);
}

static double fastest_s(const struct curve *curve)
{
    double least_s = INFINITY;

    for (int i = 0; i < curve->count; i++)
        least_s = lesser(least_s, curve->points[i].time_s);
    return least_s;
}

/* Leaves each operation time for the next. If `lenient`, no window is too short for top clocks. */
static void set_due_times(struct chain *chain, const double *due_s, bool lenient)
{
    struct chain_link *links = chain->links;
    double finish_s = 0;

    for (int i = 0; i < chain->count; i++) {
        finish_s = greater(finish_s, links[i].ready_s) + links[i].curve->points[0].time_s;
        links[i].due_s = greater(due_s[i], lenient ? finish_s : 0) * (1 + DUE_TOLERANCE);
    }
    for (int i = chain->count - 1; i > 0; i--) {
        double start_s = links[i].due_s * (1 + DUE_TOLERANCE) - fastest_s(links[i].curve);
        links[i - 1].due_s = lesser(links[i - 1].due_s, start_s);
    }
}

/* Returns whether that changed any clock. */
static bool fit_rank(struct fitting *fitting, int rank)
{
    const struct graph *graph = fitting->pipeline->graph;
    struct op_windows *windows = &fitting->windows;
    struct chain *chain = &fitting->chain;
    int first = graph->first[rank];
    bool changed = false;

    op_windows_open(windows, rank, PIN_LATE);
    chain->rank = rank;
    chain->count = graph->first[rank + 1] - first;
    for (int i = 0, op = first; i < chain->count; i++, op++)
        chain->links[i] = (struct chain_link){
            .curve = profile_curve(fitting->pipeline->profile, graph->ops[op]),
            .ready_s = windows->ready_s[op],
            .price_w = relaxation_price_w(&fitting->relaxation, op),
            .option_count = 1,
            .options_mhz = {fitting->core_mhz[op]},
            .core_mhz = fitting->core_mhz[op],
            .op_s = windows->op_s[op],
        };
    chain->end_s = windows->limit_s;
    set_due_times(chain, windows->due_s + first, false);

    double present_j = chain_solve(chain, INFINITY);
    add_nearby_options(chain);
    add_common_options(chain);
    if (isinf(chain_solve(chain, present_j))) {
        set_due_times(chain, windows->due_s + first, true);
        chain_solve(chain, INFINITY);
    }
    for (int i = 0, op = first; i < chain->count; i++, op++) {
        changed |= fitting->core_mhz[op] != chain->links[i].core_mhz;
        fitting->core_mhz[op] = chain->links[i].core_mhz;
        windows->op_s[op] = chain->links[i].op_s;
    }
    return changed;
}

static double op_time_s(const struct pipeline *pipeline, int op, int core_mhz)
{
    return curve_at_clock(profile_curve(pipeline->profile, pipeline->graph->ops[op]), core_mhz)
        .time_s;
}

/* Rounds the relaxation, and fits one rank after another. */
static bool fit_ranks(struct fitting *fitting, struct error *error)
{
    const struct graph *graph = fitting->pipeline->graph;

    if (!round_relaxation(&fitting->relaxation, DIVES, fitting->instant_mhz, error))
        return false;
    for (int op = 0; op < graph->count; op++) {
        fitting->core_mhz[op] = fitting->instant_mhz[op];
        fitting->windows.op_s[op] = op_time_s(fitting->pipeline, op, fitting->core_mhz[op]);
    }
    for (int rank = 0; rank < graph->ranks; rank++)
        fit_rank(fitting, rank);
    return true;
}

/* Takes back half of the slack that each operation left unused, and solves again. */
static bool pass_on_slack(struct fitting *fitting, struct arena *arena, struct error *error)
{
    for (int op = 0; op < fitting->pipeline->graph->count; op++) {
        double given_s = op_time_s(fitting->pipeline, op, fitting->instant_mhz[op]);
        double used_s = op_time_s(fitting->pipeline, op, fitting->core_mhz[op]);

        if (used_s < given_s * (1 - UNUSED_SLACK) &&
            !relaxation_cap(&fitting->relaxation, op, (given_s + used_s) / 2, arena, error))
            return false;
    }
    relaxation_resolve(&fitting->relaxation);
    return true;
}

static bool fit_pipeline(struct fitting *fitting, struct arena *arena, struct error *error)
{
    for (int round = 0; round < ROUNDS; round++) {
        if (round && !pass_on_slack(fitting, arena, error))
            return false;
        fitting->windows.limit_s =
            relaxation_end_s(&fitting->relaxation) * (1 + RELAXATION_TOLERANCE);
        if (!fit_ranks(fitting, error))
            return false;
    }
    return true;
}

/* A lone rank's window is exact, so each further round can only improve on the last. */
static bool fit_lone_rank(struct fitting *fitting, struct error *error)
{
    fitting->chain.end_price_w = fitting->relaxation.time_price_w;
    if (!fit_ranks(fitting, error))
        return false;
    for (int round = 1; round < LONE_ROUNDS; round++)
        if (!fit_rank(fitting, 0))
            break;
    return true;
}

bool fit_to_switching(const struct pipeline *pipeline, const struct relaxation *relaxation,
                      double limit_s, double jitter, int *core_mhz, struct error *error)
{
    SCRATCH(scratch);
    const struct graph *graph = pipeline->graph;
    const struct profile *profile = pipeline->profile;
    bool alone = graph->ranks == 1;
    struct fitting fitting = {
        .pipeline = pipeline,
        .instant_mhz = NEW(&scratch, int, graph->count),
        /* It is a late rise and an early fall that cost time, so those are what to expect. */
        .chain = {.pipeline = pipeline,
                  .rise_s = pipeline->switch_s * (1 + jitter),
                  .fall_s = pipeline->switch_s / (1 + jitter),
                  .penalty_j = CHANGE_PENALTY * profile_top_power_w(profile) * pipeline->switch_s},
    };

    fitting.core_mhz = core_mhz;
    if (!relaxation_fork(relaxation, &scratch, &fitting.relaxation, error) ||
        !op_windows_create(graph, profile->transfer_s, limit_s, &scratch, &fitting.windows,
                           error) ||
        !chain_create(graph_longest_rank(graph), alone ? LONE_BINS : BINS, &scratch, &fitting.chain,
                      error))
        return false;
    return alone ? fit_lone_rank(&fitting, error) : fit_pipeline(&fitting, &scratch, error);
}
