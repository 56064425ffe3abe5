/*
 * A primal network simplex for piecewise-linear arcs, in exact integers.
 *
 * A spanning tree fixes every node's time. An arc outside the tree that is longer than the time it
 * spans closes a cycle of positive length, and flow is pushed around that cycle. Three things
 * differ from the textbook, because a pipeline's tree is deep and its arcs have many short pieces:
 *
 * - A push passes as many breakpoints as leave the cycle's length positive, rather than one.
 * - Times are refreshed once for a list of arcs, the best of each block, rather than once a pivot.
 *   Stale times only suggest an arc; the cycle's true length is summed while walking it. So a
 *   pivot costs its cycle and no more, and the tree needs nothing but parent links.
 * - One pivot often calls for the next beside it, all along a pipeline. So most lists are drawn
 *   only from the surroundings of the list before.
 *
 * Ties go to the arc nearest the start of the cycle. That keeps the tree strongly feasible
 * (Cunningham, 1976), so the method cannot stall in a loop.
 */
#include "plan/flow.h"

#include <math.h>
#include <string.h>

/* A node's link to its parent, with all that a walk up the tree needs. */
struct tree_link {
    int parent;
    unsigned stamp;
    int64_t length; /* from the parent's time to the node's */
};

/* An arc, with the direction in which a cycle crosses it. */
struct edge {
    int arc;
    int direction; /* +1 along the arc, -1 against it */
};

/* An arc that could end a push, and the flow that takes it to the end of its piece. */
struct breakpoint {
    int64_t room;
    int position; /* along the cycle, from its apex */
};

/* An arc that could enter the tree. */
struct candidate {
    struct edge edge;
    int64_t gain;
};

bool flow_create(int nodes, int most_arcs, struct arena *arena, struct flow_network *network,
                 struct error *error)
{
    *network = (struct flow_network){
        .nodes = nodes,
        .arcs = NEW(arena, struct arc, most_arcs),
        .time = NEW(arena, int64_t, nodes),
        .tree = NEW(arena, struct tree_link, nodes),
        .descents = NEW(arena, struct edge, nodes),
        .edges = NEW(arena, struct edge, nodes + 1),
        .breakpoints = NEW(arena, struct breakpoint, nodes + 1),
        .paths = {NEW(arena, int, nodes + 1), NEW(arena, int, nodes + 1)},
        .candidates = {NEW(arena, struct candidate, most_arcs),
                       NEW(arena, struct candidate, most_arcs)},
    };
    if (arena->failed)
        return fail_memory(error);
    network->descents[0].arc = -1;
    return true;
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
    network->descents[network->arcs[arc].head] = (struct edge){arc, 1};
}

void flow_set_pieces(struct flow_network *network, int number, struct piece *pieces)
{
    struct piece *piece = pieces;
    struct arc *arc = &network->arcs[number];
    bool descends = network->descents[arc->head].arc == number;
    bool ascends = network->descents[arc->tail].arc == number;

    /* A tree arc keeps room for flow away from the root, and any other rests at a piece's start. */
    while (piece[1].from <= arc->flow - ascends)
        piece++;
    if (!descends && !ascends && piece->from < arc->flow) {
        size_t following = 1;
        while (piece[following].from < FLOW_UNBOUNDED)
            following++;
        memmove(piece + 1, piece, (following + 1) * sizeof *piece);
        (++piece)->from = arc->flow;
    }
    arc->piece = piece;
}

static struct edge reversed(struct edge edge)
{
    return (struct edge){edge.arc, -edge.direction};
}

static int64_t length_of(const struct flow_network *network, struct edge edge)
{
    return edge.direction * network->arcs[edge.arc].piece->length;
}

static void update_length(struct flow_network *network, int node)
{
    network->tree[node].length = length_of(network, network->descents[node]);
}

/* Sets the time of `node`, and of those above it that lack the newest stamp. */
static inline int64_t refresh_time(struct flow_network *network, int node)
{
    struct tree_link *tree = network->tree;
    int *path = network->paths[0], depth = 0;
    unsigned stamp = network->stamp;

    for (; tree[node].stamp != stamp; node = tree[node].parent)
        path[depth++] = node;
    int64_t now = network->time[node];
    while (depth > 0) {
        node = path[--depth];
        network->time[node] = now += tree[node].length;
        tree[node].stamp = stamp;
    }
    return now;
}

/* A push runs down from the apex along path 0, over the entering arc, and up along path 1. */
struct cycle {
    int down, up; /* how many tree arcs */
    int64_t length;
};

/* Walks up from both nodes at once, until one reaches the other's path. Returns that node. */
static int find_apex(struct flow_network *network, int a, int b)
{
    struct tree_link *tree = network->tree;
    int *path_a = network->paths[0], *path_b = network->paths[1];
    unsigned by_a = ++network->stamp, by_b = ++network->stamp;

    for (;; a = tree[a].parent, b = tree[b].parent) {
        *path_a++ = a;
        *path_b++ = b;
        if (tree[a].stamp == by_b)
            return a;
        tree[a].stamp = by_a;
        if (tree[b].stamp == by_a)
            return b;
        tree[b].stamp = by_b;
    }
}

static struct cycle trace_cycle(struct flow_network *network, struct edge entering)
{
    const struct arc *arc = &network->arcs[entering.arc];
    const int *down = network->paths[0], *up = network->paths[1];
    struct cycle cycle = {.length = length_of(network, entering)};
    int apex = entering.direction > 0 ? find_apex(network, arc->tail, arc->head)
                                      : find_apex(network, arc->head, arc->tail);

    while (down[cycle.down] != apex)
        cycle.length += network->tree[down[cycle.down++]].length;
    while (up[cycle.up] != apex)
        cycle.length -= network->tree[up[cycle.up++]].length;
    return cycle;
}

static int list_edges(struct flow_network *network, struct cycle cycle, struct edge entering)
{
    struct edge *edge = network->edges;

    for (int i = cycle.down - 1; i >= 0; i--)
        *edge++ = network->descents[network->paths[0][i]];
    *edge++ = entering;
    for (int i = 0; i < cycle.up; i++)
        *edge++ = reversed(network->descents[network->paths[1][i]]);
    return (int)(edge - network->edges);
}

/* The node whose tree arc lies at `position`, which is not that of the entering arc. */
static int node_at(const struct flow_network *network, struct cycle cycle, int position)
{
    return position < cycle.down ? network->paths[0][cycle.down - 1 - position]
                                 : network->paths[1][position - cycle.down - 1];
}

static int64_t room_on(const struct flow_network *network, struct edge edge)
{
    const struct arc *arc = &network->arcs[edge.arc];

    return edge.direction * (arc->piece[edge.direction > 0].from - arc->flow);
}

/* How much shorter a cycle gets when this arc passes into its next piece. */
static int64_t drop_on(const struct flow_network *network, struct edge edge)
{
    const struct piece *piece = network->arcs[edge.arc].piece;

    return edge.direction * (piece->length - piece[edge.direction].length);
}

/* No push gets past an arc whose drop cancels the cycle's whole length, so few arcs can matter. */
static int list_breakpoints(struct flow_network *network, int edges, int64_t length)
{
    int64_t most = FLOW_UNBOUNDED;
    int count = 0;

    for (int position = 0; position < edges && most > 0; position++) {
        int64_t room = room_on(network, network->edges[position]);
        if (room >= most)
            continue;
        network->breakpoints[count++] = (struct breakpoint){room, position};
        if (drop_on(network, network->edges[position]) >= length)
            most = room;
    }
    return count;
}

static bool comes_sooner(struct breakpoint a, struct breakpoint b)
{
    return a.room != b.room ? a.room < b.room : a.position < b.position;
}

static void sift_down(struct breakpoint *heap, int count, int at)
{
    struct breakpoint sinking = heap[at];

    for (int child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && comes_sooner(heap[child + 1], heap[child]);
        if (!comes_sooner(heap[child], sinking))
            break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

/* Passes breakpoints until the cycle's length is no longer positive. Returns the last one. */
static struct breakpoint pass_breakpoints(struct flow_network *network, struct cycle cycle,
                                          int count)
{
    struct breakpoint *next = network->breakpoints;

    for (int i = count / 2; i-- > 0;)
        sift_down(next, count, i);
    for (;;) {
        struct edge edge = network->edges[next->position];
        cycle.length -= drop_on(network, edge);
        if (cycle.length <= 0)
            return *next;
        network->arcs[edge.arc].piece += edge.direction;
        if (next->position != cycle.down)
            update_length(network, node_at(network, cycle, next->position));
        next->room = room_on(network, edge);
        sift_down(next, count, 0);
    }
}

/* Pushes flow for as long as that gains. Returns the position of the arc that leaves the tree. */
static int push_around(struct flow_network *network, struct cycle cycle, struct edge entering)
{
    const struct edge *edges = network->edges;
    int count = list_edges(network, cycle, entering);
    struct breakpoint end =
        pass_breakpoints(network, cycle, list_breakpoints(network, count, cycle.length));

    for (int i = 0; end.room > 0 && i < count; i++)
        network->arcs[edges[i].arc].flow += edges[i].direction * end.room;

    /* An arc outside the tree rests at the start of a piece. */
    network->arcs[edges[end.position].arc].piece += edges[end.position].direction > 0;
    return end.position;
}

/* Attaches `node` to `parent` by `descent`, and reverses the tree arcs from there up to `cut`. */
static void reattach(struct flow_network *network, int node, int parent, struct edge descent,
                     int cut)
{
    for (;;) {
        int old_parent = network->tree[node].parent;
        struct edge old_descent = network->descents[node];

        network->tree[node].parent = parent;
        network->descents[node] = descent;
        update_length(network, node);
        if (node == cut)
            return;
        parent = node;
        descent = reversed(old_descent);
        node = old_parent;
    }
}

static void pivot(struct flow_network *network, struct edge entering)
{
    struct arc *arc = &network->arcs[entering.arc];

    arc->piece -= entering.direction < 0;
    struct cycle cycle = trace_cycle(network, entering);
    if (cycle.length <= 0) {
        arc->piece += entering.direction < 0;
        return;
    }
    int from = network->paths[0][0], to = network->paths[1][0];
    int leaving = push_around(network, cycle, entering);
    if (leaving < cycle.down)
        reattach(network, from, to, reversed(entering), node_at(network, cycle, leaving));
    else if (leaving > cycle.down)
        reattach(network, to, from, entering, node_at(network, cycle, leaving));
}

enum {
    LONGEST_BLOCK = 64,    /* in arcs */
    SMALL_NETWORK = 12288, /* in arcs */
    NEARBY_SCANS = 2,      /* the cost of the scans between two full ones, in full scans */
};

/* The candidates of one scan, in the order of their arcs. */
struct shortlist {
    struct candidate *candidates;
    int count;
};

/* Lists the arc with the greatest gain in each block from `first` up to `end`. */
static void scan(struct flow_network *network, int first, int end, int block,
                 struct shortlist *list)
{
    while (first < end) {
        struct candidate best = {0};

        for (int stop = min_int(first + block, end); first < stop; first++) {
            const struct arc *arc = &network->arcs[first];
            int64_t span = refresh_time(network, arc->head) - refresh_time(network, arc->tail);

            if (arc->piece->length - span > best.gain)
                best = (struct candidate){{first, 1}, arc->piece->length - span};
            else if (span - arc->piece[-1].length > best.gain)
                best = (struct candidate){{first, -1}, span - arc->piece[-1].length};
        }
        if (best.gain > 0)
            list->candidates[list->count++] = best;
    }
}

/* Scans the arcs around those of `last`. Returns how many that is. */
static int scan_near(struct flow_network *network, struct shortlist last, int block,
                     struct shortlist *list)
{
    int scanned = 0;

    for (int i = 0, end = 0; i < last.count; i++) {
        int own = last.candidates[i].edge.arc / block * block, first = max_int(own - block, end);

        end = min_int(own + 2 * block, network->arc_count);
        scan(network, first, end, block, list);
        scanned += end - first;
    }
    return scanned;
}

/* In a small network, the lesser gains are mostly effects of the greater, and vanish with them. */
static void pivot_on(struct flow_network *network, struct shortlist list)
{
    int64_t mean = 0;

    for (int i = 0; network->arc_count <= SMALL_NETWORK && i < list.count; i++)
        mean += list.candidates[i].gain / list.count;
    for (int i = 0; i < list.count; i++)
        if (list.candidates[i].gain >= mean)
            pivot(network, list.candidates[i].edge);
}

void flow_solve(struct flow_network *network)
{
    int block = min_int(1 + (int)sqrt(network->arc_count) / 2, LONGEST_BLOCK), allowance = 0;
    struct shortlist last = {0};

    for (int node = 1; node < network->nodes; node++)
        update_length(network, node);
    for (int turn = 0;; turn = !turn) {
        struct shortlist list = {.candidates = network->candidates[turn]};

        network->tree[0].stamp = ++network->stamp;
        if (allowance > 0)
            allowance -= scan_near(network, last, block, &list);
        if (list.count == 0) {
            scan(network, 0, network->arc_count, block, &list);
            allowance = NEARBY_SCANS * network->arc_count;
        }
        if (list.count == 0)
            return;
        pivot_on(network, list);
        last = list;
    }
}
