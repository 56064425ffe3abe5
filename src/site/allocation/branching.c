/*
 * Branch and bound. With each value curve replaced by its upper hull, the best shares under nested
 * limits come from giving power to the steepest segments first. That bounds the value, and is exact
 * except for at most one fractional job in each full limit, which may end where its hull lies above
 * its curve. The search splits that curve there, and explores the part with the highest bound.
 *
 * With many similar jobs, each split only makes another one fractional, so splitting alone finds
 * good shares slowly. Each node therefore also rounds the fractional job down and up, restricts
 * every job to the concave range that it is then on, and fills again, which is exact.
 *
 * One search of the whole site would have to try every rack's choices with every other's. So after
 * a first rough split each limit is searched alone, from the inside out, with the power that it has
 * or can still get. The site's own search comes last, and finds the optimum for a small fleet.
 */
#include "site/allocation/branching.h"

#include <math.h>
#include <stdlib.h>

/* The vertices from `low` to `high`, both included. */
struct range {
    int low, high;
};

struct vertex {
    double power_w, value;
    struct range concave; /* the longest concave range that holds this vertex and the next */
};

/* A straight line from one vertex to a later one. */
struct segment {
    double slope;
    int job;
    struct range range;
};

struct segments {
    struct segment *items; /* the steepest first */
    int count;
};

/*
 * A job's value curve runs from its floor to its best point, and is flat wherever its throughput
 * curve dips. A value is weighted throughput, as a share of the whole fleet's best.
 */
struct value_curves {
    struct vertex *vertices; /* of all jobs, one job after another */
    int vertex_count;
    struct range *whole; /* by job */

    /* By limit, for the jobs that it holds. */
    struct job_set *members;
    struct segments *hulls; /* along their upper hulls */
    struct segments *steps; /* from each vertex to the next */
};

/* A job's power: at a vertex of its value curve, or between that vertex and the next. */
struct position {
    int vertex;
    double power_w;
};

static struct segment segment_between(const struct vertex *vertices, int job, int low, int high)
{
    double gain = vertices[high].value - vertices[low].value;

    return (struct segment){
        gain / (vertices[high].power_w - vertices[low].power_w), job, {low, high}};
}

/* Adds the segments of the upper hull of part of a job's curve, and leaves them unsorted. */
static void segments_add_hull(struct segments *segments, const struct vertex *vertices, int job,
                              struct range range)
{
    struct segment *first = segments->items + segments->count, *end = first;

    for (int high = range.low + 1; high <= range.high; high++) {
        struct segment segment = segment_between(vertices, job, high - 1, high);

        while (end > first && end[-1].slope < segment.slope)
            segment = segment_between(vertices, job, (--end)->range.low, high);
        *end++ = segment;
    }
    segments->count += (int)(end - first);
}

static int steepest_first(const void *a, const void *b)
{
    const struct segment *p = a, *q = b;

    return p->slope != q->slope ? COMPARE(q->slope, p->slope) : COMPARE(p->range.low, q->range.low);
}

static void segments_sort(struct segments *segments)
{
    qsort(segments->items, (size_t)segments->count, sizeof *segments->items, steepest_first);
}

/* Returns the number of vertices, which is under twice that of the curve's points. */
static int make_vertices(const struct fleet_job *job, double weight, struct vertex *vertices)
{
    const struct power_curve *curve = &job->curve;
    double best = power_curve_best(curve).throughput, least_w = fleet_job_least_w(job);
    struct power_point top = {least_w, power_curve_at(curve, least_w)};
    int count = 0;

    vertices[count++] =
        (struct vertex){.power_w = least_w, .value = top.throughput / best * weight};
    for (struct power_point *p = curve->points + 1; p < curve->points + curve->count; p++) {
        if (p->power_w <= top.power_w || p->throughput <= top.throughput)
            continue;
        double recovery_w = power_curve_power_for(&(struct power_curve){p - 1, 2}, top.throughput);
        if (p[-1].power_w > top.power_w && recovery_w > top.power_w && recovery_w < p->power_w)
            vertices[count++] =
                (struct vertex){.power_w = recovery_w, .value = top.throughput / best * weight};
        top = *p;
        vertices[count++] =
            (struct vertex){.power_w = p->power_w, .value = p->throughput / best * weight};
    }
    return count;
}

/* Adds the job's segments, and starts a new concave range at each that is steeper than the last. */
static void add_steps(struct segments *steps, struct vertex *vertices, int job, struct range whole)
{
    int low = whole.low;

    vertices[low].concave = whole;
    for (int at = whole.low; at < whole.high; at++) {
        struct segment step = segment_between(vertices, job, at, at + 1);

        steps->items[steps->count++] = step;
        if (at + 1 < whole.high &&
            segment_between(vertices, job, at + 1, at + 2).slope <= step.slope)
            continue;
        for (int i = low; i <= at + 1; i++)
            vertices[i].concave = (struct range){low, at + 1};
        low = at + 1;
    }
}

/* Sorts the site's segments, and gives each inner limit those of its own jobs. */
static bool distribute(const struct fleet *fleet, struct segments *lists, struct arena *arena)
{
    const struct segment *first = lists[SITE].items, *end = first + lists[SITE].count;

    segments_sort(&lists[SITE]);
    for (const struct segment *segment = first; segment < end; segment++)
        for (int i = fleet->jobs[segment->job].limit; i != SITE; i = fleet->limits[i].parent)
            lists[i].count++;
    for (int i = SITE + 1; i < fleet->limit_count; i++)
        lists[i] = (struct segments){NEW(arena, struct segment, lists[i].count), 0};
    if (arena->failed)
        return false;
    for (const struct segment *segment = first; segment < end; segment++)
        for (int i = fleet->jobs[segment->job].limit; i != SITE; i = fleet->limits[i].parent)
            lists[i].items[lists[i].count++] = *segment;
    return true;
}

static bool value_curves_build(const struct fleet *fleet, struct arena *arena,
                               struct value_curves *curves)
{
    size_t most_vertices = 0;
    double weight = 0;

    for (int job = 0; job < fleet->job_count; job++) {
        most_vertices += 2 * (size_t)fleet->jobs[job].curve.count;
        weight += fleet_job_weight(&fleet->jobs[job]);
    }
    *curves = (struct value_curves){
        .vertices = NEW(arena, struct vertex, most_vertices),
        .whole = NEW(arena, struct range, fleet->job_count),
        .members = fleet_job_sets(fleet, arena),
        .hulls = NEW(arena, struct segments, fleet->limit_count),
        .steps = NEW(arena, struct segments, fleet->limit_count),
    };
    struct segment *hulls = NEW(arena, struct segment, most_vertices);
    struct segment *steps = NEW(arena, struct segment, most_vertices);
    if (arena->failed)
        return false;

    curves->hulls[SITE].items = hulls;
    curves->steps[SITE].items = steps;
    for (int i = 0; i < fleet->job_count; i++) {
        const struct fleet_job *job = &fleet->jobs[i];
        int low = curves->vertex_count;

        curves->vertex_count +=
            make_vertices(job, fleet_job_weight(job) / weight, curves->vertices + low);
        curves->whole[i] = (struct range){low, curves->vertex_count - 1};
        segments_add_hull(&curves->hulls[SITE], curves->vertices, i, curves->whole[i]);
        add_steps(&curves->steps[SITE], curves->vertices, i, curves->whole[i]);
    }
    return distribute(fleet, curves->hulls, arena) && distribute(fleet, curves->steps, arena);
}

/* The search effort at each level of nesting. In a large fleet one job matters less. */
enum { VISITS = 1 << 22, LARGE_FLEET_VISITS = 1 << 20, LARGE_FLEET_JOBS = 2000 };
enum { FEWEST_NODES = 64, MOST_DOUBLINGS = 10, ROOT = 0 };

#define TOLERANCE 1e-7 /* of the value */

/* Its parent's problem, with one job restricted to part of its value curve. */
struct node {
    int parent, job;
    struct range range;
    double bound;
};

struct branching {
    const struct fleet *fleet;
    const struct value_curves *curves;
    struct range *ranges;                      /* by job */
    struct position *relaxed, *rounded, *best; /* by job */
    double *loads_w;                           /* by limit */
    struct segments narrowed, merged;
    int max_nodes;
    struct node *nodes;
    int *queue; /* a heap of nodes, with the highest bound on top */

    /* The state of the current search. */
    int limit;
    double power_w;
    struct job_set members;
    int node_count, queued;
    long visits_left;
    double best_value;
};

struct filling {
    double bound, value;       /* on the hulls and on the curves; -INFINITY if nothing fits */
    struct segment fractional; /* where the two differ most */
    double fractional_gap;
};

/* A curve is split only where two concave ranges meet, so few such vertices need few nodes. */
static int count_max_nodes(const struct fleet *fleet, const struct value_curves *curves)
{
    int joins = 0;

    for (int job = 0; job < fleet->job_count; job++)
        for (int i = curves->whole[job].low + 1; i < curves->whole[job].high; i++)
            joins += curves->vertices[i].concave.low == i;
    return FEWEST_NODES << min_int(joins, MOST_DOUBLINGS);
}

static double value_at(const struct vertex *vertices, struct position position)
{
    const struct vertex *vertex = &vertices[position.vertex];

    if (position.power_w == vertex->power_w)
        return vertex->value;
    double share = (position.power_w - vertex->power_w) / (vertex[1].power_w - vertex->power_w);
    return vertex->value + share * (vertex[1].value - vertex->value);
}

static double chord_at(const struct vertex *vertices, struct range range, double power_w)
{
    const struct vertex ends[] = {vertices[range.low], vertices[range.high]};

    return value_at(ends, (struct position){0, power_w});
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

/* Puts each job at the low end of its range, and returns their value. */
static double start_low(struct branching *search, struct position *positions)
{
    const struct fleet *fleet = search->fleet;
    const int *jobs = search->members.jobs;
    double value = 0;

    for (int m = 0; m < search->members.count; m++)
        for (int i = fleet->jobs[jobs[m]].limit; i != NO_LIMIT; i = fleet->limits[i].parent)
            search->loads_w[i] = 0;
    for (int m = 0; m < search->members.count; m++) {
        int job = jobs[m], low = search->ranges[job].low;
        const struct vertex *vertex = &search->curves->vertices[low];

        positions[job] = (struct position){low, vertex->power_w};
        fleet_add_load(fleet, job, vertex->power_w, search->loads_w);
        value += vertex->value;
    }
    for (int m = 0; m < search->members.count; m++)
        for (int i = fleet->jobs[jobs[m]].limit; i != search->limit; i = fleet->limits[i].parent)
            if (!power_fits(search->loads_w[i], fleet->limits[i].power_w))
                return -INFINITY;
    return power_fits(search->loads_w[search->limit], search->power_w) ? value : -INFINITY;
}

static void keep_if_best(struct branching *search, const struct position *positions, double value)
{
    if (value <= search->best_value)
        return;
    search->best_value = value;
    for (int m = 0; m < search->members.count; m++)
        search->best[search->members.jobs[m]] = positions[search->members.jobs[m]];
}

/* Gives power to each segment within its job's range in turn, as far as the limits allow. */
static struct filling fill(struct branching *search, const struct segments *segments,
                           struct position *positions)
{
    const struct vertex *vertices = search->curves->vertices;
    struct filling filled = {.bound = start_low(search, positions)};
    double lost = 0;

    search->visits_left -= search->members.count + segments->count;
    for (int i = 0; i < segments->count && filled.bound > -INFINITY; i++) {
        const struct segment *segment = &segments->items[i];
        struct position *position = &positions[segment->job];
        struct range range = segment->range;

        if (position->vertex != range.low || range.high > search->ranges[segment->job].high)
            continue;
        double from_w = position->power_w, room_w = room_for(search, segment->job);
        if (room_w <= 0 || segment->slope <= 0)
            continue;
        position->power_w = lesser(from_w + room_w, vertices[range.high].power_w);
        while (position->vertex < range.high &&
               vertices[position->vertex + 1].power_w <= position->power_w)
            position->vertex++;
        fleet_add_load(search->fleet, segment->job, position->power_w - from_w, search->loads_w);
        if (position->vertex == range.high) {
            filled.bound += vertices[range.high].value - vertices[range.low].value;
            continue;
        }
        double chord = chord_at(vertices, range, position->power_w);
        double gap = chord - value_at(vertices, *position);
        filled.bound += chord - vertices[range.low].value;
        lost += gap;
        if (gap > filled.fractional_gap) {
            filled.fractional = *segment;
            filled.fractional_gap = gap;
        }
    }
    filled.value = filled.bound - lost;
    keep_if_best(search, positions, filled.value);
    return filled;
}

/* Finds the best shares that keep each job within its current concave range. */
static void solve_concave(struct branching *search, const struct position *positions)
{
    for (int m = 0; m < search->members.count; m++) {
        int job = search->members.jobs[m];
        search->ranges[job] = search->curves->vertices[positions[job].vertex].concave;
    }
    fill(search, &search->curves->steps[search->limit], search->rounded);
}

static bool is_narrowed(const struct branching *search, int job)
{
    struct range range = search->ranges[job], whole = search->curves->whole[job];

    return range.high - range.low < whole.high - whole.low;
}

/* Solves a node's relaxation. Only the hulls of the jobs that it restricts need sorting again. */
static struct filling relax(struct branching *search, int node)
{
    const struct value_curves *curves = search->curves;
    const struct segments *hulls = &curves->hulls[search->limit];
    struct segments *narrowed = &search->narrowed, *merged = &search->merged;

    for (int m = 0; m < search->members.count; m++)
        search->ranges[search->members.jobs[m]] = curves->whole[search->members.jobs[m]];
    narrowed->count = merged->count = 0;
    for (; node != ROOT; node = search->nodes[node].parent) {
        const struct node *cut = &search->nodes[node];
        if (is_narrowed(search, cut->job))
            continue;
        search->ranges[cut->job] = cut->range;
        segments_add_hull(narrowed, curves->vertices, cut->job, cut->range);
    }
    segments_sort(narrowed);

    for (int i = 0, k = 0; i < hulls->count || k < narrowed->count;)
        if (k < narrowed->count &&
            (i == hulls->count || narrowed->items[k].slope > hulls->items[i].slope))
            merged->items[merged->count++] = narrowed->items[k++];
        else if (!is_narrowed(search, hulls->items[i++].job))
            merged->items[merged->count++] = hulls->items[i - 1];
    search->visits_left -= merged->count;
    return fill(search, merged, search->relaxed);
}

static double bound_at(const struct branching *search, int at)
{
    return at < search->queued ? search->nodes[search->queue[at]].bound : -INFINITY;
}

static void enqueue(struct branching *search, struct node node)
{
    int at = search->queued++;

    for (; at > 0 && bound_at(search, (at - 1) / 2) <= node.bound; at = (at - 1) / 2)
        search->queue[at] = search->queue[(at - 1) / 2];
    search->queue[at] = search->node_count;
    search->nodes[search->node_count++] = node;
}

static int dequeue(struct branching *search)
{
    int top = search->queue[0], last = search->queue[--search->queued], at = 0;

    for (;;) {
        int child = 2 * at + 1;

        child += bound_at(search, child + 1) > bound_at(search, child);
        if (bound_at(search, child) <= search->nodes[last].bound)
            break;
        search->queue[at] = search->queue[child];
        at = child;
    }
    search->queue[at] = last;
    return top;
}

static int deepest_vertex(const struct vertex *vertices, struct range chord)
{
    double most = -INFINITY;
    int deepest = chord.low + 1;

    for (int i = chord.low + 1; i < chord.high; i++) {
        double depth = chord_at(vertices, chord, vertices[i].power_w) - vertices[i].value;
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
    struct filling filled = relax(search, node);

    if (!may_gain(search, filled.bound))
        return;
    int job = filled.fractional.job;
    struct range chord = filled.fractional.range, range = search->ranges[job];
    int cut = deepest_vertex(search->curves->vertices, chord);

    enqueue(search, (struct node){node, job, {range.low, cut}, filled.bound});
    enqueue(search, (struct node){node, job, {cut, range.high}, filled.bound});
    search->relaxed[job].vertex = chord.low;
    solve_concave(search, search->relaxed);
    search->relaxed[job].vertex = chord.high - 1;
    solve_concave(search, search->relaxed);
}

/*
 * Improves the shares of a limit's jobs, within the power that it has or can still get. It stops
 * after about `visits` visits to jobs and segments, and returns an upper bound on the jobs' value.
 */
static double improve(struct branching *search, int limit, long visits,
                      struct allocation *allocation)
{
    const struct fleet *fleet = search->fleet;
    struct job_set members = search->curves->members[limit];
    double spare_w = INFINITY;

    for (int i = limit; i != NO_LIMIT; i = fleet->limits[i].parent)
        spare_w = lesser(spare_w, fleet->limits[i].power_w - allocation->loads_w[i]);
    search->limit = limit;
    search->power_w = allocation->loads_w[limit] + spare_w;
    search->members = members;
    search->node_count = search->queued = 0;
    search->best_value = 0;
    for (int m = 0; m < members.count; m++)
        search->best_value += value_at(search->curves->vertices, search->best[members.jobs[m]]);
    solve_concave(search, search->best);

    search->visits_left = visits;
    enqueue(search, (struct node){.bound = INFINITY});
    do
        explore(search, dequeue(search));
    while (may_gain(search, bound_at(search, 0)) && search->visits_left > 0 &&
           search->node_count + 2 <= search->max_nodes);
    for (const int *job = members.jobs; job < members.jobs + members.count; job++)
        allocation_set(fleet, *job, search->best[*job].power_w, allocation);
    return greater(search->best_value, bound_at(search, 0));
}

bool branching_improve(const struct fleet *fleet, struct allocation *allocation,
                       struct error *error)
{
    SCRATCH(scratch);
    int visits = fleet->job_count < LARGE_FLEET_JOBS ? VISITS : LARGE_FLEET_VISITS;
    struct value_curves curves;

    if (!value_curves_build(fleet, &scratch, &curves))
        return fail_memory(error);
    int max_nodes = count_max_nodes(fleet, &curves);
    struct branching search = {
        .fleet = fleet,
        .curves = &curves,
        .ranges = NEW(&scratch, struct range, fleet->job_count),
        .relaxed = NEW(&scratch, struct position, fleet->job_count),
        .rounded = NEW(&scratch, struct position, fleet->job_count),
        .best = NEW(&scratch, struct position, fleet->job_count),
        .loads_w = NEW(&scratch, double, fleet->limit_count),
        .narrowed.items = NEW(&scratch, struct segment, curves.vertex_count),
        .merged.items = NEW(&scratch, struct segment, curves.vertex_count),
        .max_nodes = max_nodes,
        .nodes = NEW(&scratch, struct node, max_nodes),
        .queue = NEW(&scratch, int, max_nodes),
    };

    if (scratch.failed)
        return fail_memory(error);
    for (int job = 0; job < fleet->job_count; job++)
        search.best[job] = (struct position){curves.whole[job].low, allocation->power_w[job]};
    improve(&search, SITE, 0, allocation);
    for (int limit = fleet->limit_count - 1; limit > SITE; limit--) {
        double share = curves.steps[limit].count / (curves.steps[SITE].count + 1.0);

        improve(&search, limit, lround(share * visits), allocation);
    }
    allocation->bound = improve(&search, SITE, visits, allocation);
    return true;
}
