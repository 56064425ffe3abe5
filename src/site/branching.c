/*
 * Branch and bound. With each ladder replaced by its upper hull, the best shares under nested
 * limits come from pouring power into the steepest climbs first. That bounds the value, and is
 * exact but for at most one job in each full limit, which may be stranded above a hollow in its
 * ladder. The search cuts that ladder in two there, and goes on with the most promising part.
 *
 * Alike jobs take turns at being stranded, so cuts alone would be slow to find good shares. Each
 * node therefore also moves the stranded job down and up, holds every job to the concave reach that
 * it then stands on, and pours again, which is exact.
 */
#include "site/branching.h"

#include <math.h>

enum { FEWEST_NODES = 64, MOST_DOUBLINGS = 10, ROOT = 0 };

#define TOLERANCE 1e-7 /* of the value */

/* Its parent's problem, with one job held to part of its ladder. */
struct node {
    int parent, job;
    struct reach reach;
    double bound;
};

struct branching {
    const struct fleet *fleet;
    const struct ladders *ladders;
    struct reach *reaches;            /* by job */
    struct stance *relaxed, *settled; /* by job */
    double *loads_w;                  /* by limit */
    struct climbs redrawn, merged;
    int room; /* for nodes */
    struct node *nodes;
    int *queue; /* a heap of nodes, with the highest bound on top */

    /* Of the search in hand. */
    int limit;
    double power_w;
    struct members members;
    int node_count, queued;
    long visits_left;
    struct stance *best;
    double best_value;
};

struct pouring {
    double bound, value;   /* on the hulls and on the ladders; -INFINITY if nothing fits */
    struct climb stranded; /* where the two differ most */
    double stranded_by;
};

/* A ladder is cut only where one concave reach meets the next, so few hollows need few nodes. */
static int count_room(const struct fleet *fleet, const struct ladders *ladders)
{
    int corners = 0;

    for (int job = 0; job < fleet->job_count; job++)
        for (int i = ladders->whole[job].low + 1; i < ladders->whole[job].high; i++)
            corners += ladders->rungs[i].concave.low == i;
    return FEWEST_NODES << min_int(corners, MOST_DOUBLINGS);
}

struct branching *branching_create(const struct fleet *fleet, const struct ladders *ladders,
                                   struct arena *arena)
{
    int room = count_room(fleet, ladders);
    struct branching search = {
        .fleet = fleet,
        .ladders = ladders,
        .reaches = NEW(arena, struct reach, fleet->job_count),
        .relaxed = NEW(arena, struct stance, fleet->job_count),
        .settled = NEW(arena, struct stance, fleet->job_count),
        .loads_w = NEW(arena, double, fleet->limit_count),
        .redrawn.items = NEW(arena, struct climb, ladders->rung_count),
        .merged.items = NEW(arena, struct climb, ladders->rung_count),
        .room = room,
        .nodes = NEW(arena, struct node, room),
        .queue = NEW(arena, int, room),
    };

    return arena->failed ? NULL : CLONE(arena, &search, 1);
}

static double value_at(const struct rung *rungs, struct stance stance)
{
    const struct rung *rung = &rungs[stance.rung];

    if (stance.power_w == rung->power_w)
        return rung->value;
    double share = (stance.power_w - rung->power_w) / (rung[1].power_w - rung->power_w);
    return rung->value + share * (rung[1].value - rung->value);
}

static double chord_at(const struct rung *rungs, struct reach reach, double power_w)
{
    const struct rung ends[] = {rungs[reach.low], rungs[reach.high]};

    return value_at(ends, (struct stance){0, power_w});
}

/* What the job may add before one of its limits is full; below zero if one is overfull. */
static double room_for(const struct branching *search, int job)
{
    const struct fleet_limit *limits = search->fleet->limits;
    double room_w = search->power_w - search->loads_w[search->limit];

    for (int i = search->fleet->jobs[job].limit; i != search->limit; i = limits[i].parent)
        room_w = lesser(room_w, limits[i].power_w - search->loads_w[i]);
    return room_w;
}

/* Puts each job at the foot of its reach, and returns their value. */
static double start_low(struct branching *search, struct stance *stances)
{
    const struct fleet *fleet = search->fleet;
    const int *jobs = search->members.jobs;
    double value = 0;

    for (int m = 0; m < search->members.count; m++)
        for (int i = fleet->jobs[jobs[m]].limit; i != NO_LIMIT; i = fleet->limits[i].parent)
            search->loads_w[i] = 0;
    for (int m = 0; m < search->members.count; m++) {
        int job = jobs[m], low = search->reaches[job].low;
        const struct rung *rung = &search->ladders->rungs[low];

        stances[job] = (struct stance){low, rung->power_w};
        fleet_charge(fleet, job, rung->power_w, search->loads_w);
        value += rung->value;
    }
    for (int m = 0; m < search->members.count; m++)
        for (int i = fleet->jobs[jobs[m]].limit; i != search->limit; i = fleet->limits[i].parent)
            if (!power_fits(search->loads_w[i], fleet->limits[i].power_w))
                return -INFINITY;
    return power_fits(search->loads_w[search->limit], search->power_w) ? value : -INFINITY;
}

static void keep_if_best(struct branching *search, const struct stance *stances, double value)
{
    if (value <= search->best_value)
        return;
    search->best_value = value;
    for (int m = 0; m < search->members.count; m++)
        search->best[search->members.jobs[m]] = stances[search->members.jobs[m]];
}

/* Takes each climb in turn that lies within its job's reach, as far as there is room. */
static struct pouring pour(struct branching *search, const struct climbs *climbs,
                           struct stance *stances)
{
    const struct rung *rungs = search->ladders->rungs;
    struct pouring poured = {.bound = start_low(search, stances)};
    double lost = 0;

    search->visits_left -= search->members.count + climbs->count;
    for (int i = 0; i < climbs->count && poured.bound > -INFINITY; i++) {
        const struct climb *climb = &climbs->items[i];
        struct stance *stance = &stances[climb->job];
        struct reach reach = climb->reach;

        if (stance->rung != reach.low || reach.high > search->reaches[climb->job].high)
            continue;
        double from_w = stance->power_w, room_w = room_for(search, climb->job);
        if (room_w <= 0 || climb->slope <= 0)
            continue;
        stance->power_w = lesser(from_w + room_w, rungs[reach.high].power_w);
        while (stance->rung < reach.high && rungs[stance->rung + 1].power_w <= stance->power_w)
            stance->rung++;
        fleet_charge(search->fleet, climb->job, stance->power_w - from_w, search->loads_w);
        if (stance->rung == reach.high) {
            poured.bound += rungs[reach.high].value - rungs[reach.low].value;
            continue;
        }
        double chord = chord_at(rungs, reach, stance->power_w);
        double gap = chord - value_at(rungs, *stance);
        poured.bound += chord - rungs[reach.low].value;
        lost += gap;
        if (gap > poured.stranded_by) {
            poured.stranded = *climb;
            poured.stranded_by = gap;
        }
    }
    poured.value = poured.bound - lost;
    keep_if_best(search, stances, poured.value);
    return poured;
}

/* Finds the best shares that leave each job on the concave reach where it stands. */
static void settle(struct branching *search, const struct stance *stances)
{
    for (int m = 0; m < search->members.count; m++) {
        int job = search->members.jobs[m];
        search->reaches[job] = search->ladders->rungs[stances[job].rung].concave;
    }
    pour(search, &search->ladders->steps[search->limit], search->settled);
}

static bool is_narrowed(const struct branching *search, int job)
{
    struct reach reach = search->reaches[job], whole = search->ladders->whole[job];

    return reach.high - reach.low < whole.high - whole.low;
}

/* Pours along the hulls of a node's reaches. Only those that it narrows need sorting afresh. */
static struct pouring relax(struct branching *search, int node)
{
    const struct ladders *ladders = search->ladders;
    const struct climbs *hulls = &ladders->hulls[search->limit];
    struct climbs *redrawn = &search->redrawn, *merged = &search->merged;

    for (int m = 0; m < search->members.count; m++)
        search->reaches[search->members.jobs[m]] = ladders->whole[search->members.jobs[m]];
    redrawn->count = merged->count = 0;
    for (; node != ROOT; node = search->nodes[node].parent) {
        const struct node *cut = &search->nodes[node];
        if (is_narrowed(search, cut->job))
            continue;
        search->reaches[cut->job] = cut->reach;
        climbs_add_hull(redrawn, ladders->rungs, cut->job, cut->reach);
    }
    climbs_sort(redrawn);

    for (int i = 0, k = 0; i < hulls->count || k < redrawn->count;)
        if (k < redrawn->count &&
            (i == hulls->count || redrawn->items[k].slope > hulls->items[i].slope))
            merged->items[merged->count++] = redrawn->items[k++];
        else if (!is_narrowed(search, hulls->items[i++].job))
            merged->items[merged->count++] = hulls->items[i - 1];
    search->visits_left -= merged->count;
    return pour(search, merged, search->relaxed);
}

static double bound_at(const struct branching *search, int place)
{
    return place < search->queued ? search->nodes[search->queue[place]].bound : -INFINITY;
}

static void enqueue(struct branching *search, struct node node)
{
    int place = search->queued++;

    for (; place > 0 && bound_at(search, (place - 1) / 2) <= node.bound; place = (place - 1) / 2)
        search->queue[place] = search->queue[(place - 1) / 2];
    search->queue[place] = search->node_count;
    search->nodes[search->node_count++] = node;
}

static int dequeue(struct branching *search)
{
    int top = search->queue[0], last = search->queue[--search->queued], place = 0;

    for (;;) {
        int child = 2 * place + 1;

        child += bound_at(search, child + 1) > bound_at(search, child);
        if (bound_at(search, child) <= search->nodes[last].bound)
            break;
        search->queue[place] = search->queue[child];
        place = child;
    }
    search->queue[place] = last;
    return top;
}

static int deepest_rung(const struct rung *rungs, struct reach hollow)
{
    double most = -INFINITY;
    int deepest = hollow.low + 1;

    for (int i = hollow.low + 1; i < hollow.high; i++) {
        double depth = chord_at(rungs, hollow, rungs[i].power_w) - rungs[i].value;
        if (depth > most) {
            most = depth;
            deepest = i;
        }
    }
    return deepest;
}

static bool may_gain(const struct branching *search, double bound)
{
    return bound > search->best_value * (1 + TOLERANCE);
}

static void explore(struct branching *search, int node)
{
    struct pouring poured = relax(search, node);

    if (!may_gain(search, poured.bound))
        return;
    int job = poured.stranded.job;
    struct reach hollow = poured.stranded.reach, reach = search->reaches[job];
    int cut = deepest_rung(search->ladders->rungs, hollow);

    enqueue(search, (struct node){node, job, {reach.low, cut}, poured.bound});
    enqueue(search, (struct node){node, job, {cut, reach.high}, poured.bound});
    search->relaxed[job].rung = hollow.low;
    settle(search, search->relaxed);
    search->relaxed[job].rung = hollow.high - 1;
    settle(search, search->relaxed);
}

double branching_improve(struct branching *search, int limit, double power_w, long visits,
                         struct stance *stances)
{
    search->limit = limit;
    search->power_w = power_w;
    search->members = search->ladders->members[limit];
    search->node_count = search->queued = 0;
    search->best = stances;
    search->best_value = 0;
    for (int m = 0; m < search->members.count; m++)
        search->best_value += value_at(search->ladders->rungs, stances[search->members.jobs[m]]);
    settle(search, stances);

    search->visits_left = visits;
    enqueue(search, (struct node){.bound = INFINITY});
    do
        explore(search, dequeue(search));
    while (may_gain(search, bound_at(search, 0)) && search->visits_left > 0 &&
           search->node_count + 2 <= search->room);
    return greater(search->best_value, bound_at(search, 0));
}
