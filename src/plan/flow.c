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

struct branch {
    int parent, arc;
    unsigned stamp;
};

/* An arc of a cycle, and how much can be pushed before it reaches the end of a piece. */
struct leg {
    int64_t room;
    int position; /* along the cycle, from its apex */
    int node;     /* whose branch it is, or -1 for the entering arc */
    int arc;
    int direction; /* +1 if the push follows the arc, else -1 */
};

bool network_create(int nodes, int most_arcs, struct arena *arena, struct network *network,
                    struct error *error)
{
    *network = (struct network){
        .nodes = nodes,
        .arcs = NEW(arena, struct arc, most_arcs),
        .time = NEW(arena, int64_t, nodes),
        .tree = NEW(arena, struct branch, nodes),
        .legs = NEW(arena, struct leg, nodes + 1),
        .trail = NEW(arena, int, nodes),
        .nominees = NEW(arena, int, most_arcs),
    };
    return !arena->failed || fail_memory(error);
}

bool network_copy(const struct network *network, struct arena *arena, struct network *copy,
                  struct error *error)
{
    *copy = *network; /* the scratch arrays are shared */
    copy->arcs = CLONE(arena, network->arcs, network->arc_count);
    copy->time = CLONE(arena, network->time, network->nodes);
    copy->tree = CLONE(arena, network->tree, network->nodes);
    return !arena->failed || fail_memory(error);
}

int network_add(struct network *network, int tail, int head, const struct piece *pieces)
{
    network->arcs[network->arc_count] = (struct arc){.tail = tail, .head = head, .piece = pieces};
    return network->arc_count++;
}

void network_enter_by(struct network *network, int arc)
{
    network->tree[network->arcs[arc].head] = (struct branch){network->arcs[arc].tail, arc, 0};
}

static void refresh_times(struct network *network)
{
    struct branch *tree = network->tree;
    unsigned stamp = tree[0].stamp = ++network->stamp;

    for (int start = 1; start < network->nodes; start++) {
        int depth = 0;
        for (int node = start; tree[node].stamp != stamp; node = tree[node].parent)
            network->trail[depth++] = node;
        while (depth > 0) {
            int node = network->trail[--depth];
            const struct arc *arc = &network->arcs[tree[node].arc];
            int64_t length = arc->head == node ? arc->piece->length : -arc->piece->length;
            network->time[node] = network->time[tree[node].parent] + length;
            tree[node].stamp = stamp;
        }
    }
}

/* Climbs from both nodes in turn, until one steps on the other's trail. */
static int find_apex(struct network *network, int a, int b)
{
    struct branch *tree = network->tree;
    unsigned stamp = tree[a].stamp = tree[b].stamp = ++network->stamp;

    for (;;) {
        if (a != 0) {
            a = tree[a].parent;
            if (tree[a].stamp == stamp)
                return a;
            tree[a].stamp = stamp;
        }
        int other = a;
        a = b;
        b = other;
    }
}

struct cycle {
    struct leg *legs;
    int count;
    int64_t length;
};

static int64_t room_on(const struct arc *arc, int direction)
{
    return direction > 0 ? arc->piece[1].from - arc->flow : arc->flow - arc->piece->from;
}

static void add_leg(struct cycle *cycle, const struct network *network, struct leg leg)
{
    const struct arc *arc = &network->arcs[leg.arc];

    leg.room = room_on(arc, leg.direction);
    cycle->length += leg.direction * arc->piece->length;
    cycle->legs[cycle->count++] = leg;
}

/* The push runs down from the apex to `from`, over the entering arc, and up from `to`. */
static struct cycle trace_cycle(struct network *network, int entering, int direction, int from,
                                int to)
{
    const struct branch *tree = network->tree;
    struct cycle cycle = {.legs = network->legs};
    int apex = find_apex(network, from, to);

    add_leg(&cycle, network, (struct leg){.node = -1, .arc = entering, .direction = direction});
    for (int node = from, position = -1; node != apex; node = tree[node].parent, position--) {
        int follows = network->arcs[tree[node].arc].head == node ? 1 : -1;
        add_leg(&cycle, network, (struct leg){0, position, node, tree[node].arc, follows});
    }
    for (int node = to, position = 1; node != apex; node = tree[node].parent, position++) {
        int follows = network->arcs[tree[node].arc].tail == node ? 1 : -1;
        add_leg(&cycle, network, (struct leg){0, position, node, tree[node].arc, follows});
    }
    return cycle;
}

static bool blocks_sooner(const struct leg *a, const struct leg *b)
{
    return a->room != b->room ? a->room < b->room : a->position < b->position;
}

static void sift_down(struct cycle *cycle, int at)
{
    struct leg *heap = cycle->legs, sinking = heap[at];

    for (int child; (child = 2 * at + 1) < cycle->count; at = child) {
        child += child + 1 < cycle->count && blocks_sooner(&heap[child + 1], &heap[child]);
        if (!blocks_sooner(&heap[child], &sinking))
            break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

/* Pushes flow until the cycle's length is spent, and returns the leg that stopped it. */
static struct leg push_around(struct network *network, struct cycle *cycle)
{
    struct leg *next = cycle->legs;

    for (int i = cycle->count / 2; i-- > 0;)
        sift_down(cycle, i);
    for (;;) {
        struct arc *arc = &network->arcs[next->arc];
        cycle->length +=
            next->direction * (arc->piece[next->direction].length - arc->piece->length);
        if (cycle->length <= 0)
            break;
        arc->piece += next->direction;
        next->room = room_on(arc, next->direction);
        sift_down(cycle, 0);
    }
    for (int i = 0; i < cycle->count; i++)
        network->arcs[cycle->legs[i].arc].flow += cycle->legs[i].direction * next->room;

    /* An arc outside the tree rests at the start of a piece. */
    network->arcs[next->arc].piece += next->direction > 0;
    return *next;
}

/* Hangs `node` from `parent`, and turns round the branches from there up to the one at `cut`. */
static void rehang(struct branch *tree, int node, int parent, int arc, int cut)
{
    for (;;) {
        struct branch old = tree[node];
        tree[node] = (struct branch){parent, arc, old.stamp};
        if (node == cut)
            return;
        parent = node;
        arc = old.arc;
        node = old.parent;
    }
}

static void pivot(struct network *network, int entering, int direction)
{
    struct arc *arc = &network->arcs[entering];
    int from = direction > 0 ? arc->tail : arc->head, to = direction > 0 ? arc->head : arc->tail;

    arc->piece -= direction < 0;
    struct cycle cycle = trace_cycle(network, entering, direction, from, to);
    if (cycle.length <= 0) {
        arc->piece += direction < 0;
        return;
    }
    struct leg leaving = push_around(network, &cycle);
    if (leaving.position < 0)
        rehang(network->tree, from, to, entering, leaving.node);
    else if (leaving.position > 0)
        rehang(network->tree, to, from, entering, leaving.node);
}

/* By the last refresh, what pushing over an arc gains: positive forwards, negative backwards. */
static int64_t gain_of(const struct network *network, int number)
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
static int shortlist(struct network *network, int wanted)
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

void network_solve(struct network *network)
{
    /* This balances the cost of a refresh against that of stale nominations. */
    int wanted = 1 + (int)sqrt(network->nodes);

    for (int count = 1; count > 0;) {
        refresh_times(network);
        count = shortlist(network, wanted);
        for (int i = 0; i < count; i++) {
            int arc = network->nominees[i];
            pivot(network, arc, gain_of(network, arc) > 0 ? 1 : -1);
        }
    }
}
