/*
 * A primal network simplex for piecewise-linear arcs, in exact integers.
 *
 * A spanning tree fixes every node's time. An arc outside the tree that is longer than the time it
 * spans closes a cycle of positive length, and flow is pushed around that cycle. Two things differ
 * from the textbook, because a pipeline's tree is deep and its arcs have many short pieces:
 *
 * - A push passes as many piece ends as leave the cycle's length positive, rather than one.
 * - Times are refreshed once for a shortlist of the most gainful arcs, rather than once a pivot.
 *   Stale times only nominate an arc; the cycle's true length is summed while walking it. So a
 *   pivot costs its cycle and no more, and the tree needs nothing but parent links.
 *
 * Ties go to the leg nearest the start of the cycle. That keeps the tree strongly feasible
 * (Cunningham, 1976), so the method cannot stall in a loop.
 */
#include "plan/flow.h"

#include <math.h>

/* A node's link to its parent, with all that a walk up the tree needs. */
struct branch {
    int parent;
    unsigned stamp;
    int64_t length; /* from the parent's time to the node's */
};

/* An arc of a cycle. */
struct leg {
    int arc;
    int direction; /* +1 along the arc, -1 against it */
};

/* A leg that could end a push, and how much it takes before it reaches the end of a piece. */
struct stop {
    int64_t room;
    int position; /* along the cycle, from its apex */
};

bool flow_create(int nodes, int most_arcs, struct arena *arena, struct flow_network *network,
                 struct error *error)
{
    *network = (struct flow_network){
        .nodes = nodes,
        .arcs = NEW(arena, struct arc, most_arcs),
        .time = NEW(arena, int64_t, nodes),
        .tree = NEW(arena, struct branch, nodes),
        .descents = NEW(arena, struct leg, nodes),
        .legs = NEW(arena, struct leg, nodes + 1),
        .stops = NEW(arena, struct stop, nodes + 1),
        .trails = {NEW(arena, int, nodes + 1), NEW(arena, int, nodes + 1)},
        .nominees = NEW(arena, int, most_arcs),
    };
    return !arena->failed || fail_memory(error);
}

bool flow_copy(const struct flow_network *network, struct arena *arena, struct flow_network *copy,
               struct error *error)
{
    *copy = *network; /* the scratch arrays are shared */
    copy->arcs = CLONE(arena, network->arcs, network->arc_count);
    copy->time = CLONE(arena, network->time, network->nodes);
    copy->tree = CLONE(arena, network->tree, network->nodes);
    copy->descents = CLONE(arena, network->descents, network->nodes);
    return !arena->failed || fail_memory(error);
}

int flow_add(struct flow_network *network, int tail, int head, const struct piece *pieces)
{
    network->arcs[network->arc_count] = (struct arc){.tail = tail, .head = head, .piece = pieces};
    return network->arc_count++;
}

void flow_enter_by(struct flow_network *network, int arc)
{
    network->tree[network->arcs[arc].head].parent = network->arcs[arc].tail;
    network->descents[network->arcs[arc].head] = (struct leg){arc, 1};
}

static struct leg reversed(struct leg leg)
{
    return (struct leg){leg.arc, -leg.direction};
}

static int64_t length_of(const struct flow_network *network, struct leg leg)
{
    return leg.direction * network->arcs[leg.arc].piece->length;
}

static void measure_branch(struct flow_network *network, int node)
{
    network->tree[node].length = length_of(network, network->descents[node]);
}

static void refresh_times(struct flow_network *network)
{
    struct branch *tree = network->tree;
    int64_t *time = network->time;
    int *trail = network->trails[0];
    unsigned stamp = tree[0].stamp = ++network->stamp;

    for (int start = 1; start < network->nodes; start++) {
        int depth = 0, node = start;
        for (; tree[node].stamp != stamp; node = tree[node].parent)
            trail[depth++] = node;
        for (int64_t now = time[node]; depth > 0;) {
            node = trail[--depth];
            time[node] = now += tree[node].length;
            tree[node].stamp = stamp;
        }
    }
}

/* A push runs down from the apex along trail 0, over the entering arc, and up along trail 1. */
struct cycle {
    int down, up; /* how many branches */
    int64_t length;
};

/* Climbs from both nodes at once, until one steps on the other's trail. Returns where. */
static int climb(struct flow_network *network, int a, int b)
{
    struct branch *tree = network->tree;
    int *trail_a = network->trails[0], *trail_b = network->trails[1];
    unsigned by_a = ++network->stamp, by_b = ++network->stamp;

    for (;; a = tree[a].parent, b = tree[b].parent) {
        *trail_a++ = a;
        *trail_b++ = b;
        if (tree[a].stamp == by_b)
            return a;
        tree[a].stamp = by_a;
        if (tree[b].stamp == by_a)
            return b;
        tree[b].stamp = by_b;
    }
}

static struct cycle trace_cycle(struct flow_network *network, struct leg entering)
{
    const struct arc *arc = &network->arcs[entering.arc];
    const int *down = network->trails[0], *up = network->trails[1];
    struct cycle cycle = {.length = length_of(network, entering)};
    int apex = entering.direction > 0 ? climb(network, arc->tail, arc->head)
                                      : climb(network, arc->head, arc->tail);

    while (down[cycle.down] != apex)
        cycle.length += network->tree[down[cycle.down++]].length;
    while (up[cycle.up] != apex)
        cycle.length -= network->tree[up[cycle.up++]].length;
    return cycle;
}

static int list_legs(struct flow_network *network, struct cycle cycle, struct leg entering)
{
    struct leg *leg = network->legs;

    for (int i = cycle.down - 1; i >= 0; i--)
        *leg++ = network->descents[network->trails[0][i]];
    *leg++ = entering;
    for (int i = 0; i < cycle.up; i++)
        *leg++ = reversed(network->descents[network->trails[1][i]]);
    return (int)(leg - network->legs);
}

/* The node whose branch lies at `position`, which is not that of the entering arc. */
static int node_at(const struct flow_network *network, struct cycle cycle, int position)
{
    return position < cycle.down ? network->trails[0][cycle.down - 1 - position]
                                 : network->trails[1][position - cycle.down - 1];
}

static int64_t room_on(const struct flow_network *network, struct leg leg)
{
    const struct arc *arc = &network->arcs[leg.arc];

    return leg.direction * (arc->piece[leg.direction > 0].from - arc->flow);
}

/* How much shorter a cycle gets when this leg passes into its next piece. */
static int64_t drop_on(const struct flow_network *network, struct leg leg)
{
    const struct piece *piece = network->arcs[leg.arc].piece;

    return leg.direction * (piece->length - piece[leg.direction].length);
}

/* No push gets past a leg whose drop spends the whole cycle, so few of the legs can matter. */
static int list_stops(struct flow_network *network, int legs, int64_t length)
{
    int64_t most = FLOW_UNBOUNDED;
    int count = 0;

    for (int position = 0; position < legs && most > 0; position++) {
        int64_t room = room_on(network, network->legs[position]);
        if (room >= most)
            continue;
        network->stops[count++] = (struct stop){room, position};
        if (drop_on(network, network->legs[position]) >= length)
            most = room;
    }
    return count;
}

static bool comes_sooner(struct stop a, struct stop b)
{
    return a.room != b.room ? a.room < b.room : a.position < b.position;
}

static void sift_down(struct stop *heap, int count, int at)
{
    struct stop sinking = heap[at];

    for (int child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && comes_sooner(heap[child + 1], heap[child]);
        if (!comes_sooner(heap[child], sinking))
            break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

/* Passes the ends of pieces until the cycle's length is spent. Returns the stop that spent it. */
static struct stop pass_stops(struct flow_network *network, struct cycle cycle, int count)
{
    struct stop *next = network->stops;

    for (int i = count / 2; i-- > 0;)
        sift_down(next, count, i);
    for (;;) {
        struct leg leg = network->legs[next->position];
        cycle.length -= drop_on(network, leg);
        if (cycle.length <= 0)
            return *next;
        network->arcs[leg.arc].piece += leg.direction;
        if (next->position != cycle.down)
            measure_branch(network, node_at(network, cycle, next->position));
        next->room = room_on(network, leg);
        sift_down(next, count, 0);
    }
}

/* Pushes flow for as long as that gains. Returns the position of the leg that leaves the tree. */
static int push_around(struct flow_network *network, struct cycle cycle, struct leg entering)
{
    const struct leg *legs = network->legs;
    int count = list_legs(network, cycle, entering);
    struct stop stop = pass_stops(network, cycle, list_stops(network, count, cycle.length));

    for (int i = 0; stop.room > 0 && i < count; i++)
        network->arcs[legs[i].arc].flow += legs[i].direction * stop.room;

    /* An arc outside the tree rests at the start of a piece. */
    network->arcs[legs[stop.position].arc].piece += legs[stop.position].direction > 0;
    return stop.position;
}

/* Hangs `node` by `descent`, and turns round the branches from there up to the one at `cut`. */
static void rehang(struct flow_network *network, int node, int parent, struct leg descent, int cut)
{
    for (;;) {
        int old_parent = network->tree[node].parent;
        struct leg old_descent = network->descents[node];

        network->tree[node].parent = parent;
        network->descents[node] = descent;
        measure_branch(network, node);
        if (node == cut)
            return;
        parent = node;
        descent = reversed(old_descent);
        node = old_parent;
    }
}

static void pivot(struct flow_network *network, struct leg entering)
{
    struct arc *arc = &network->arcs[entering.arc];

    arc->piece -= entering.direction < 0;
    struct cycle cycle = trace_cycle(network, entering);
    if (cycle.length <= 0) {
        arc->piece += entering.direction < 0;
        return;
    }
    int from = network->trails[0][0], to = network->trails[1][0];
    int leaving = push_around(network, cycle, entering);
    if (leaving < cycle.down)
        rehang(network, from, to, reversed(entering), node_at(network, cycle, leaving));
    else if (leaving > cycle.down)
        rehang(network, to, from, entering, node_at(network, cycle, leaving));
}

/* By the last refresh, what pushing over an arc gains: positive forwards, negative backwards. */
static inline int64_t gain_of(const struct flow_network *network, int number)
{
    const struct arc *arc = &network->arcs[number];
    int64_t span = network->time[arc->head] - network->time[arc->tail];

    if (arc->piece->length > span)
        return arc->piece->length - span;
    return arc->piece[-1].length < span ? arc->piece[-1].length - span : 0;
}

enum { GRADES = 256 };

/* Four grades to each doubling, which is order enough and needs no sort. */
static int grade_of(int64_t gain)
{
    uint64_t size = (uint64_t)(gain < 0 ? -gain : gain);
    int zeros = __builtin_clzll(size);

    return 4 * (63 - zeros) + (int)(size << zeros >> 61 & 3);
}

/* Lists about `wanted` of the most gainful arcs, in their own order. Returns how many. */
static int shortlist(struct flow_network *network, int wanted)
{
    int graded[GRADES] = {0}, count = 0, kept = 0, least = GRADES - 1;

    for (int i = 0; i < network->arc_count; i++) {
        int64_t gain = gain_of(network, i);
        if (gain) {
            graded[grade_of(gain)]++;
            network->nominees[count++] = i;
        }
    }
    while (least > 0 && wanted > graded[least])
        wanted -= graded[least--];
    /* Of the least grade there is room for only some, which are spread over the network. */
    for (int i = 0, passed = 0; i < count; i++) {
        int grade = grade_of(gain_of(network, network->nominees[i]));
        if (grade > least || (grade == least && passed++ % (1 + graded[least] / wanted) == 0))
            network->nominees[kept++] = network->nominees[i];
    }
    return kept;
}

void flow_solve(struct flow_network *network)
{
    /* This balances the cost of a refresh against that of stale nominations. */
    int wanted = 1 + (int)sqrt(network->nodes);

    for (int node = 1; node < network->nodes; node++)
        measure_branch(network, node);
    for (int count = 1; count > 0;) {
        refresh_times(network);
        count = shortlist(network, wanted);
        for (int i = 0; i < count; i++) {
            int arc = network->nominees[i];
            pivot(network, (struct leg){arc, gain_of(network, arc) > 0 ? 1 : -1});
        }
    }
}
