/*
 * The programme is the dual of a flow problem. Each operation is an arc from its start to its
 * finish, each dependency is an arc, and one arc returns from the step's end to its beginning.
 * Flow is the price of time, in watts: an operation takes the corner of its hull at which one more
 * second would save less than the flow through it, and that duration is the arc's length.
 */
#include "plan/relaxation.h"

#include <math.h>
#include <string.h>

/* The network's integers count picoseconds and microwatts. */
#define TICKS_PER_S 1e12
#define FLOW_PER_W 1e6
#define LONGEST_STEP_S 1e5
#define STEEPEST_W 1e9

enum { BEGINNING, END };

static int start_node(int op)
{
    return 2 + 2 * op;
}

static int finish_node(int op)
{
    return 3 + 2 * op;
}

static int64_t ticks(double seconds)
{
    return llround(lesser(seconds, LONGEST_STEP_S) * TICKS_PER_S);
}

static int64_t flow_of(double watts)
{
    return llround(lesser(watts, STEEPEST_W) * FLOW_PER_W);
}

/* Makes room for an arc's pieces between their sentinels. */
static struct piece *pieces_create(int count, struct arena *arena)
{
    struct piece *pieces = NEW(arena, struct piece, count + 2);

    if (!pieces)
        return NULL;
    pieces[0] = PIECE_BEFORE_FIRST;
    pieces[count + 1] = PIECE_AFTER_LAST;
    return pieces + 1;
}

/* The pieces of a curve's hull. A `fastest_s` below all of it comes last, at any price. */
static struct piece *pieces_of_curve(const struct curve *curve, double fastest_s,
                                     struct arena *arena)
{
    struct curve hull = {CLONE(arena, curve->points, curve->count), curve->count};
    struct piece *pieces = pieces_create(curve->count + 2, arena); /* one spare, to split */
    int count = 0;

    if (arena->failed)
        return NULL;
    curve_keep_hull(&hull);
    for (int i = hull.count - 1; i >= 0; i--) {
        const struct point *corner = &hull.points[i];
        struct piece piece = {0, ticks(corner->time_s)};
        if (count > 0)
            piece.from = flow_of((corner->energy_j - corner[1].energy_j) /
                                 (corner[1].time_s - corner->time_s));
        /* Corners that differ by less than the integers can show become one. */
        if (count > 0 && piece.from <= pieces[count - 1].from)
            pieces[count - 1].length = piece.length;
        else
            pieces[count++] = piece;
    }
    if (fastest_s < curve->points[0].time_s)
        pieces[count++] = (struct piece){flow_of(STEEPEST_W) + 1, ticks(fastest_s)};
    pieces[count] = PIECE_AFTER_LAST;
    return pieces;
}

struct builder {
    struct flow_network *network;
    int64_t *latest;   /* each node's time with everything at its slowest, or -1 */
    int64_t *earliest; /* and at its fastest */
};

/* Arcs are added in topological order, so the first tree is that of the longest paths. */
static void connect(struct builder *builder, int tail, int head, const struct piece *pieces)
{
    int arc = flow_add(builder->network, tail, head, pieces);
    const struct piece *fastest = pieces;

    while (fastest[1].from < FLOW_UNBOUNDED)
        fastest++;
    if (builder->earliest[tail] + fastest->length > builder->earliest[head])
        builder->earliest[head] = builder->earliest[tail] + fastest->length;
    if (builder->latest[tail] + pieces->length > builder->latest[head]) {
        builder->latest[head] = builder->latest[tail] + pieces->length;
        flow_enter_by(builder->network, arc);
    }
}

static bool build_network(struct relaxation *relaxation, struct arena *arena, struct error *error)
{
    SCRATCH(scratch);
    const struct graph *graph = relaxation->graph;
    int nodes = start_node(graph->count);
    struct builder builder = {&relaxation->network, NEW(&scratch, int64_t, nodes),
                              NEW(&scratch, int64_t, nodes)};
    struct piece **known = NEW(&scratch, struct piece *, relaxation->pareto.stages * PASS_COUNT);
    struct piece *follows = pieces_create(1, arena), *travels = pieces_create(1, arena);

    relaxation->op_arcs = NEW(arena, int, graph->count);
    if (scratch.failed || arena->failed)
        return fail_memory(error);
    if (!flow_create(nodes, 3 * graph->count + graph->ranks + 1, arena, builder.network, error))
        return false;
    travels->length = ticks(relaxation->pareto.transfer_s);
    for (int node = END; node < nodes; node++)
        builder.latest[node] = -1;

    for (int i = 0; i < graph->count; i++) {
        int op = graph->order[i], previous = graph_previous(graph, op);
        const struct curve *curve = pareto_of(relaxation, op);
        struct piece **pieces = &known[curve - (struct curve *)relaxation->pareto.curves];

        if (!*pieces)
            *pieces = pieces_of_curve(curve, curve->points[0].time_s, arena);
        if (!*pieces)
            return fail_memory(error);
        connect(&builder, previous < 0 ? BEGINNING : finish_node(previous), start_node(op),
                follows);
        if (graph_receives(graph, op))
            connect(&builder, finish_node(graph->input[op]), start_node(op), travels);
        relaxation->op_arcs[op] = builder.network->arc_count;
        connect(&builder, start_node(op), finish_node(op), *pieces);
        if (graph_is_last(graph, op))
            connect(&builder, finish_node(op), END, follows);
        if (builder.latest[finish_node(op)] >= ticks(LONGEST_STEP_S))
            return refuse(error, "a step would take over %g s (are the times in seconds?)",
                          LONGEST_STEP_S);
        relaxation->slowest_j += curve->points[curve->count - 1].energy_j;
    }
    relaxation->shortest = builder.earliest[END];
    relaxation->shortest_s = (double)relaxation->shortest / TICKS_PER_S;
    return true;
}

bool relaxation_create(const struct graph *graph, const struct profile *profile,
                       double time_price_w, struct arena *arena, struct relaxation *relaxation,
                       struct error *error)
{
    *relaxation = (struct relaxation){.graph = graph, .time_price_w = time_price_w};
    if (!profile_copy(profile, arena, &relaxation->pareto, error))
        return false;
    FOR_CURVES(&relaxation->pareto, curve) {
        for (int i = 0; i < curve->count; i++)
            curve->points[i].energy_j -= profile->idle_w * curve->points[i].time_s;
        curve_keep_pareto(curve);
    }
    if (!build_network(relaxation, arena, error))
        return false;

    /* Flow up to the price of time returns at no cost. Only the deadline can call for more. */
    bool priced = flow_of(time_price_w) > 0;
    struct piece *returns = pieces_create(1 + priced, arena);
    if (!returns)
        return fail_memory(error);
    relaxation->deadline = &returns[priced];
    relaxation->deadline->from = flow_of(time_price_w);
    flow_add(&relaxation->network, END, BEGINNING, returns);
    return true;
}

/* The area under an arc's pieces, up to its flow. */
static double arc_energy_j(const struct arc *arc)
{
    double area = 0;
    int64_t to = arc->flow;

    for (const struct piece *piece = arc->piece; piece->from >= 0; to = piece->from, piece--)
        area += (double)(to - piece->from) * (double)piece->length;
    return area / (TICKS_PER_S * FLOW_PER_W);
}

double relaxation_solve(struct relaxation *relaxation, double limit_s)
{
    struct flow_network *network = &relaxation->network;
    double energy_j = relaxation->slowest_j;
    int64_t limit = ticks(limit_s);

    relaxation->deadline->length = limit > relaxation->shortest ? -limit : -relaxation->shortest;
    flow_solve(network);
    for (int i = 0; i < network->arc_count; i++)
        energy_j += arc_energy_j(&network->arcs[i]);
    return energy_j;
}

double relaxation_finish_s(const struct relaxation *relaxation, int op)
{
    return (double)relaxation->network.time[finish_node(op)] / TICKS_PER_S;
}

double relaxation_end_s(const struct relaxation *relaxation)
{
    return (double)relaxation->network.time[END] / TICKS_PER_S;
}

double relaxation_price_w(const struct relaxation *relaxation, int op)
{
    return (double)relaxation->network.arcs[relaxation->op_arcs[op]].flow / FLOW_PER_W;
}

bool relaxation_fork(const struct relaxation *relaxation, struct arena *arena,
                     struct relaxation *fork, struct error *error)
{
    *fork = *relaxation;
    return flow_copy(&relaxation->network, arena, &fork->network, error);
}

double relaxation_fractional_s(const struct relaxation *relaxation, int op)
{
    const struct flow_network *network = &relaxation->network;
    const struct arc *arc = &network->arcs[relaxation->op_arcs[op]];
    int64_t span = network->time[arc->head] - network->time[arc->tail];

    if (arc->flow == 0 || span == arc->piece->length || span == arc->piece[-1].length)
        return NAN;
    return (double)span / TICKS_PER_S;
}

bool relaxation_narrow(struct relaxation *relaxation, int op, struct curve points,
                       struct arena *arena, struct error *error)
{
    const struct curve *curve = pareto_of(relaxation, op);
    struct piece *piece = pieces_of_curve(&points, curve->points[0].time_s, arena);
    struct arc *arc = &relaxation->network.arcs[relaxation->op_arcs[op]];

    if (!piece)
        return fail_memory(error);
    while (piece[1].from <= arc->flow)
        piece++;
    /* A fractional arc is outside the tree, so a piece must start at its flow. */
    if (piece->from < arc->flow) {
        size_t following = 1;
        while (piece[following].from < FLOW_UNBOUNDED)
            following++;
        memmove(piece + 1, piece, (following + 1) * sizeof *piece);
        (++piece)->from = arc->flow;
    }
    arc->piece = piece;
    return true;
}

bool relaxation_cap(struct relaxation *relaxation, int op, double most_s, struct arena *arena,
                    struct error *error)
{
    struct arc *arc = &relaxation->network.arcs[relaxation->op_arcs[op]];
    const struct piece *first = arc->piece;
    int64_t most = ticks(most_s);
    int count = 0;

    while (first->from > 0)
        first--;
    while (first[count].from < FLOW_UNBOUNDED)
        count++;
    struct piece *pieces = pieces_create(count, arena);
    if (!pieces)
        return fail_memory(error);
    for (int i = 0; i < count; i++)
        pieces[i] = (struct piece){first[i].from, first[i].length < most ? first[i].length : most};
    arc->piece = pieces + (arc->piece - first);
    return true;
}

void relaxation_resolve(struct relaxation *relaxation)
{
    flow_solve(&relaxation->network);
}
