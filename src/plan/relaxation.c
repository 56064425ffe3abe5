/*
 * The programme is the dual of a flow problem. Each operation is an arc from its start to its
 * finish, each dependency is an arc, and one arc returns from the step's end to its beginning.
 * Flow is the price of time, in watts: an operation takes the corner of its hull at which one more
 * second would save less than the flow through it, and that duration is the arc's length.
 *
 * A cycle through the return arc is as long as the step, and a long step needs many of them. So a
 * long step is divided into segments, each with its own return arc. If those all carry the same
 * flow and set no limit, the solution is the best at that price of time, and its cost gives a lower
 * bound (Lagrangian relaxation). A search finds the price at which the step's end crosses the
 * limit. A mix of the solutions on either side is then optimal, and gives each segment a limit of
 * its own.
 */
#include "plan/relaxation.h"

#include <math.h>

/* The network's integers count picoseconds and microwatts. */
#define TICKS_PER_S 1e12
#define FLOW_PER_W 1e6
#define LONGEST_STEP_S 1e5
#define STEEPEST_W 1e9

enum { BEGINNING, END };

/*
 * On the critical path. Shorter segments are quicker to solve, but rounding loses a little in each.
 */
enum { SEGMENT_OPS = 256 };

/* The search for a price. */
#define FIRST_STEP 0.002 /* as a share of the price */
#define STEP_GROWTH 4
#define BOUND_TOLERANCE 1e-8 /* as a share of the energy */

/* A part of the step, and the arc that returns from its end to its beginning. */
struct segment {
    int arc;
    struct piece pieces[5]; /* two real ones, a spare and the sentinels */
    int64_t shortest;
    int64_t early, late; /* its spans in a solution that is on time, and in one that is not */
};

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

static double seconds_of(int64_t time)
{
    return (double)time / TICKS_PER_S;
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
    int *critical;     /* the node that each then waits for */
};

/* Arcs are added in topological order, so the first tree is that of the longest paths. */
static void connect(struct builder *builder, int tail, int head, const struct piece *pieces)
{
    int arc = flow_add(builder->network, tail, head, pieces);
    const struct piece *fastest = pieces;

    while (fastest[1].from < FLOW_UNBOUNDED)
        fastest++;
    if (builder->earliest[tail] + fastest->length > builder->earliest[head]) {
        builder->earliest[head] = builder->earliest[tail] + fastest->length;
        builder->critical[head] = tail;
    }
    if (builder->latest[tail] + pieces->length > builder->latest[head]) {
        builder->latest[head] = builder->latest[tail] + pieces->length;
        flow_enter_by(builder->network, arc);
    }
}

/* Divides the critical path at top speed into segments of about equally many operations. */
static bool add_segments(struct relaxation *relaxation, const struct builder *builder,
                         struct arena *arena, struct error *error)
{
    struct flow_network *network = builder->network;
    int arcs = 0;

    for (int node = END; node != BEGINNING; node = builder->critical[node])
        arcs++;
    /*
     * One rank is quick to solve whole. All return arcs together must be shorter than a sentinel.
     */
    int64_t most =
        relaxation->graph->ranks > 1 ? FLOW_UNBOUNDED / 4 / (relaxation->longest + 1) : 1;
    int count = (int)clamp(arcs / (2.0 * SEGMENT_OPS), 1, (double)most);

    relaxation->segments = NEW(arena, struct segment, count);
    if (arena->failed)
        return fail_memory(error);
    relaxation->segments_end = relaxation->segments + count;
    for (int left = count, node = END; left > 0; left--) {
        struct segment *segment = &relaxation->segments[left - 1];
        int last = node;

        for (int steps = arcs / left; steps > 0; steps--, arcs--)
            node = builder->critical[node];
        segment->arc = flow_add(network, last, node, NULL);
        segment->shortest = builder->earliest[last] - builder->earliest[node];
    }
    return true;
}

static bool build_network(struct relaxation *relaxation, struct arena *arena, struct error *error)
{
    SCRATCH(scratch);
    const struct graph *graph = relaxation->graph;
    int nodes = start_node(graph->count);
    struct builder builder = {&relaxation->network, NEW(&scratch, int64_t, nodes),
                              NEW(&scratch, int64_t, nodes), NEW(&scratch, int, nodes)};
    struct piece **known = NEW(&scratch, struct piece *, relaxation->pareto.stages * PASS_COUNT);
    struct piece *follows = pieces_create(1, arena), *travels = pieces_create(1, arena);

    relaxation->op_arcs = NEW(arena, int, graph->count);
    if (scratch.failed || arena->failed)
        return fail_memory(error);
    int most_arcs = 3 * graph->count + graph->ranks + 1 + graph->count / SEGMENT_OPS;
    if (!flow_create(nodes, most_arcs, arena, builder.network, error))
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
    relaxation->longest = builder.latest[END];
    relaxation->shortest_s = seconds_of(relaxation->shortest);
    return add_segments(relaxation, &builder, arena, error);
}

bool relaxation_create(const struct graph *graph, const struct profile *profile,
                       double time_price_w, struct arena *arena, struct relaxation *relaxation,
                       struct error *error)
{
    *relaxation = (struct relaxation){.graph = graph,
                                      .time_price_w = time_price_w,
                                      .least_price = flow_of(time_price_w),
                                      .limit = -1};
    if (!profile_copy(profile, arena, &relaxation->pareto, error))
        return false;
    FOR_CURVES(&relaxation->pareto, curve) {
        for (int i = 0; i < curve->count; i++)
            curve->points[i].energy_j -= profile->idle_w * curve->points[i].time_s;
        curve_keep_pareto(curve);
    }
    return build_network(relaxation, arena, error);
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

/* Flow up to the price of time returns at no cost. Only a segment's limit can call for more. */
static void set_return(struct relaxation *relaxation, struct segment *segment, int64_t price,
                       int64_t limit)
{
    struct piece *piece = segment->pieces;

    *piece++ = PIECE_BEFORE_FIRST;
    if (price > 0)
        *piece++ = (struct piece){0, 0};
    *piece++ = (struct piece){price, -limit};
    *piece = PIECE_AFTER_LAST;
    flow_set_pieces(&relaxation->network, segment->arc, &segment->pieces[1]);
}

/* Returns the least net energy, with time's price. */
static double solve_network(struct relaxation *relaxation)
{
    struct flow_network *network = &relaxation->network;
    double energy_j = relaxation->slowest_j;

    flow_solve(network);
    for (int i = 0; i < network->arc_count; i++)
        energy_j += arc_energy_j(&network->arcs[i]);
    return energy_j;
}

/* Limits each segment to the same mix of its two spans, so that together they fill the step. */
static void solve_mix(struct relaxation *relaxation, int64_t price)
{
    int64_t spare = relaxation->limit, range = 0;

    for (struct segment *part = relaxation->segments; part < relaxation->segments_end; part++) {
        spare -= part->early;
        range += part->late - part->early;
    }
    double share = (double)spare / greater((double)range, 1);
    for (struct segment *part = relaxation->segments; part < relaxation->segments_end; part++) {
        int64_t more = (int64_t)(share * (double)(part->late - part->early));
        set_return(relaxation, part, price, part->early + more);
    }
    flow_solve(&relaxation->network);
}

/* What a second more would save if all operations were slowed alike, up to the limit. */
static int64_t uniform_price(const struct relaxation *relaxation)
{
    double stretch = (double)relaxation->limit / (double)relaxation->shortest, price = 0;

    for (int op = 0; op < relaxation->graph->count; op++) {
        const struct piece *piece = relaxation->network.arcs[relaxation->op_arcs[op]].piece;
        double fastest_s = pareto_of(relaxation, op)->points[0].time_s;

        while (piece->length > ticks(stretch * fastest_s))
            piece++;
        price += (double)piece->from * fastest_s / relaxation->shortest_s;
    }
    return llround(greater(price, (double)relaxation->least_price));
}

/* Shares out the spare time in proportion to the early spans. */
static void solve_stretched(struct relaxation *relaxation, int64_t price)
{
    for (struct segment *part = relaxation->segments; part < relaxation->segments_end; part++)
        part->late = 2 * part->early;
    solve_mix(relaxation, price);
}

/* A pipeline repeats itself, so most segments pay the right price for their share of the limit. */
static int64_t guess_price(struct relaxation *relaxation)
{
    struct segment *first = relaxation->segments, *end = relaxation->segments_end;
    const struct arc *typical = &relaxation->network.arcs[first[(end - first) / 3].arc];

    for (struct segment *part = first; part < end; part++)
        part->early = part->shortest;
    /*
     * Building up flow against the limits is slow, so a first solve comes down from a high price.
     */
    if (typical->flow == 0)
        solve_stretched(relaxation, uniform_price(relaxation));
    solve_stretched(relaxation, relaxation->least_price);
    return typical->flow > relaxation->least_price ? typical->flow : relaxation->least_price;
}

/* The best solution at one price, whenever it ends. */
struct trial {
    int64_t price;  /* negative until there is a trial */
    int64_t excess; /* of its end over the limit, and so the slope of the bound in the price */
    double bound_j;
};

static struct trial try_price(struct relaxation *relaxation, int64_t price)
{
    const struct flow_network *network = &relaxation->network;
    double surcharge_w = (double)(price - relaxation->least_price) / FLOW_PER_W;

    for (struct segment *part = relaxation->segments; part < relaxation->segments_end; part++)
        set_return(relaxation, part, price, relaxation->longest);
    double bound_j = solve_network(relaxation) - surcharge_w * seconds_of(relaxation->limit);
    int64_t excess = network->time[END] - relaxation->limit;

    for (struct segment *part = relaxation->segments; part < relaxation->segments_end; part++) {
        const struct arc *arc = &network->arcs[part->arc];
        *(excess > 0 ? &part->late : &part->early) =
            network->time[arc->tail] - network->time[arc->head];
    }
    return (struct trial){price, excess, bound_j};
}

/*
 * The bound is concave in the price, and each trial gives a tangent. Returns the price at which two
 * tangents meet, or -1 if no price could improve on their bounds by more than `tolerance_j`.
 */
static int64_t price_between(struct trial late, struct trial early, double tolerance_j)
{
    double over_s = seconds_of(late.excess), under_s = seconds_of(-early.excess);
    double range_w = (double)(early.price - late.price) / FLOW_PER_W;
    double rise_w = (early.bound_j - late.bound_j + under_s * range_w) / (over_s + under_s);
    double gain_j = late.bound_j + over_s * rise_w - greater(late.bound_j, early.bound_j);
    int64_t price = late.price + llround(clamp(rise_w, 0, range_w) * FLOW_PER_W);

    return gain_j > tolerance_j && price > late.price && price < early.price ? price : -1;
}

/* Steps away from a guess until one trial is late and one is not, and then closes in. */
static double solve_in_segments(struct relaxation *relaxation)
{
    int64_t least = relaxation->least_price, price = guess_price(relaxation);
    struct trial late = {.price = -1, .bound_j = -INFINITY}, early = late;
    double step = FIRST_STEP;

    while (price >= 0 && early.price != least) {
        struct trial trial = try_price(relaxation, price);

        *(trial.excess > 0 ? &late : &early) = trial;
        if (early.price < 0)
            price += (int64_t)lesser(step * ((double)price + FLOW_PER_W),
                                     (double)(FLOW_UNBOUNDED - price) / 2);
        else if (late.price < 0)
            price = least + (int64_t)((double)(price - least) / (1 + step));
        else
            price = price_between(late, early, BOUND_TOLERANCE * fabs(relaxation->slowest_j));
        step *= STEP_GROWTH;
    }
    if (late.price < 0) /* the limit costs nothing */
        solve_stretched(relaxation, least);
    else
        solve_mix(relaxation, least);
    return greater(late.bound_j, early.bound_j);
}

double relaxation_solve(struct relaxation *relaxation, double limit_s)
{
    int64_t limit = ticks(limit_s) > relaxation->shortest ? ticks(limit_s) : relaxation->shortest;

    if (limit == relaxation->limit)
        return relaxation->least_j;
    relaxation->limit = limit;
    if (relaxation->segments_end - relaxation->segments > 1) {
        relaxation->least_j = solve_in_segments(relaxation);
    } else {
        set_return(relaxation, relaxation->segments, relaxation->least_price, limit);
        relaxation->least_j = solve_network(relaxation);
    }
    return relaxation->least_j;
}

double relaxation_finish_s(const struct relaxation *relaxation, int op)
{
    return seconds_of(relaxation->network.time[finish_node(op)]);
}

double relaxation_end_s(const struct relaxation *relaxation)
{
    return seconds_of(relaxation->network.time[END]);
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
    return seconds_of(span);
}

bool relaxation_narrow(struct relaxation *relaxation, int op, struct curve points,
                       struct arena *arena, struct error *error)
{
    const struct curve *curve = pareto_of(relaxation, op);
    struct piece *piece = pieces_of_curve(&points, curve->points[0].time_s, arena);

    if (!piece)
        return fail_memory(error);
    flow_set_pieces(&relaxation->network, relaxation->op_arcs[op], piece);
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
