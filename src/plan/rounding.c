/*
 * Each operation, in order, takes the cheapest clock that ends no later than the relaxation does,
 * and a local search improves on that.
 *
 * Where a real curve lies far above its hull, an operation between two corners loses much by this.
 * So each such operation is then confined to one side of its duration, the relaxation is solved
 * again to let the others adapt, and the result is rounded again. The best of a few dives wins.
 */
#include "plan/rounding.h"

#include <math.h>

bool op_windows_create(const struct graph *graph, double transfer_s, double limit_s,
                       struct arena *arena, struct op_windows *windows, struct error *error)
{
    *windows = (struct op_windows){
        .graph = graph,
        .transfer_s = transfer_s,
        .limit_s = limit_s,
        .op_s = NEW(arena, double, graph->count),
        .ready_s = NEW(arena, double, graph->count),
        .due_s = NEW(arena, double, graph->count),
        .finish_s = NEW(arena, double, graph->count),
    };
    return !arena->failed || fail_memory(error);
}

void op_windows_open(struct op_windows *windows, int rank, enum pinning pinning)
{
    const struct graph *graph = windows->graph;
    const double *finish_s = windows->finish_s;
    int first = graph->first[rank], end = graph->first[rank + 1];

    if (pinning == PIN_LATE)
        graph_run_late(graph, windows->op_s, windows->transfer_s, windows->limit_s,
                       windows->finish_s);
    else
        graph_run(graph, windows->op_s, windows->transfer_s, windows->finish_s);

    for (int op = first; op < end; op++) {
        windows->ready_s[op] =
            graph_receives(graph, op) ? finish_s[graph->input[op]] + windows->transfer_s : 0;
        windows->due_s[op] = windows->limit_s;
    }
    for (int op = 0; op < graph->count; op++) {
        int input = graph->input[op];
        if (input >= first && input < end && graph->rank[op] != rank)
            windows->due_s[input] = lesser(windows->due_s[input],
                                           finish_s[op] - windows->op_s[op] - windows->transfer_s);
    }
}

/*
 * The local search uses the slack that rounding leaves, one rank at a time. Within the rank's
 * windows, the best clocks for all of its operations follow from a dynamic programme over (finish,
 * energy) states.
 */

enum {
    ROUNDS = 2,
    NEIGHBOURS = 3, /* points tried on each side of an operation's present one */
    STATES = 24     /* kept for each operation, spread over its finish times */
};

struct state {
    double finish_s, energy_j;
    int parent, choice;
};

struct rounding {
    struct relaxation relaxation;
    struct curve *allowed; /* the part of its Pareto curve that each operation has left */
    int *choice;           /* each operation's index on its Pareto curve */
    struct op_windows windows;
    struct state (*states)[STATES]; /* for each operation of one rank */
    double best_j;
};

static void choose(struct rounding *rounding, int op, int choice)
{
    rounding->choice[op] = choice;
    rounding->windows.op_s[op] = pareto_of(&rounding->relaxation, op)->points[choice].time_s;
}

static int fastest_neighbour(const struct rounding *rounding, int op)
{
    return max_int(rounding->choice[op] - NEIGHBOURS, 0);
}

/* Each operation must also leave time for the rank's next one. */
static void tighten_due_times(struct rounding *rounding, int first, int end)
{
    double *due_s = rounding->windows.due_s;

    for (int op = end - 1; op > first; op--) {
        double least_s =
            pareto_of(&rounding->relaxation, op)->points[fastest_neighbour(rounding, op)].time_s;
        due_s[op - 1] = lesser(due_s[op - 1], due_s[op] - least_s);
    }
}

/* Makes a state for every way to run `op` after one of `parents`. Returns how many are kept. */
static int extend(const struct rounding *rounding, int op, const struct state *parents, int count,
                  struct state *states)
{
    const struct curve *curve = pareto_of(&rounding->relaxation, op);
    int fastest = fastest_neighbour(rounding, op), kept = 0;
    int slowest = min_int(rounding->choice[op] + NEIGHBOURS, curve->count - 1);
    double ready_s = rounding->windows.ready_s[op],
           due_s = rounding->windows.due_s[op] * (1 + 1e-14);
    double low_s = greater(ready_s, parents[0].finish_s) + curve->points[fastest].time_s;
    double high_s = greater(ready_s, parents[count - 1].finish_s) + curve->points[slowest].time_s;
    double bins_per_s = (STATES - 1) / greater(lesser(high_s, due_s) - low_s, 1e-12);

    for (int bin = 0; bin < STATES; bin++)
        states[bin].energy_j = INFINITY;
    for (int parent = 0; parent < count; parent++) {
        double start_s = greater(ready_s, parents[parent].finish_s);
        for (int choice = fastest; choice <= slowest; choice++) {
            struct state state = {start_s + curve->points[choice].time_s,
                                  parents[parent].energy_j + curve->points[choice].energy_j, parent,
                                  choice};
            if (state.finish_s > due_s)
                break;
            struct state *bin = &states[(int)((state.finish_s - low_s) * bins_per_s)];
            if (state.energy_j < bin->energy_j)
                *bin = state;
        }
    }
    for (int bin = 0; bin < STATES; bin++)
        if (states[bin].energy_j < (kept ? states[kept - 1].energy_j : INFINITY))
            states[kept++] = states[bin];
    return kept;
}

static void improve_rank(struct rounding *rounding, int rank)
{
    static const struct state origin;
    int first = rounding->windows.graph->first[rank],
        end = rounding->windows.graph->first[rank + 1], count = 1;
    const struct state *parents = &origin;
    double energy_j = 0;

    tighten_due_times(rounding, first, end);
    for (int op = first; op < end && count > 0; op++) {
        energy_j += pareto_of(&rounding->relaxation, op)->points[rounding->choice[op]].energy_j;
        count = extend(rounding, op, parents, count, rounding->states[op - first]);
        parents = rounding->states[op - first];
    }
    if (count == 0 || parents[count - 1].energy_j >= energy_j)
        return;
    for (int op = end - 1, at = count - 1; op >= first; op--) {
        const struct state *state = &rounding->states[op - first][at];
        choose(rounding, op, state->choice);
        at = state->parent;
    }
}

/* Taking the slower side costs others time, so it is only for operations that are nearly there. */
#define NEARLY_SLOWER 0.7

/* The slowest point that takes no longer than `room_s`, or else the fastest. */
static int slowest_within(const struct curve *curve, double room_s)
{
    int choice = curve->count - 1;

    while (choice > 0 && curve->points[choice].time_s > room_s)
        choice--;
    return choice;
}

static void round_and_improve(struct rounding *rounding)
{
    const struct relaxation *relaxation = &rounding->relaxation;
    const struct graph *graph = relaxation->graph;
    struct op_windows *windows = &rounding->windows;
    double tolerance_s = RELAXATION_TOLERANCE * relaxation_end_s(relaxation);

    for (int i = 0; i < graph->count; i++) {
        int op = graph->order[i];
        double start_s = graph_ready_s(graph, op, windows->transfer_s, windows->finish_s);
        double room_s = relaxation_finish_s(relaxation, op) + tolerance_s - start_s;

        choose(rounding, op, slowest_within(pareto_of(relaxation, op), room_s));
        windows->finish_s[op] = start_s + windows->op_s[op];
    }
    windows->limit_s = relaxation_end_s(relaxation) + tolerance_s;
    for (int round = 0; round < ROUNDS; round++)
        for (int rank = 0; rank < graph->ranks; rank++) {
            op_windows_open(windows, rank, round % 2 ? PIN_EARLY : PIN_LATE);
            improve_rank(rounding, rank);
        }
}

static void keep_if_best(struct rounding *rounding, int *core_mhz)
{
    const struct relaxation *relaxation = &rounding->relaxation;
    double energy_j = relaxation->time_price_w * relaxation_end_s(relaxation);

    for (int op = 0; op < relaxation->graph->count; op++)
        energy_j += pareto_of(relaxation, op)->points[rounding->choice[op]].energy_j;
    if (energy_j >= rounding->best_j)
        return;
    rounding->best_j = energy_j;
    for (int op = 0; op < relaxation->graph->count; op++)
        core_mhz[op] = pareto_of(relaxation, op)->points[rounding->choice[op]].core_mhz;
}

static struct curve choose_side(struct curve allowed, double time_s)
{
    int below = slowest_within(&allowed, time_s), slower = allowed.count - below - 1;
    struct point *near = &allowed.points[below];

    if (slower && time_s - near->time_s > NEARLY_SLOWER * (near[1].time_s - near->time_s))
        return (struct curve){near + 1, slower};
    return (struct curve){allowed.points, below + 1};
}

static bool dive(struct rounding *rounding, struct arena *arena, struct error *error)
{
    for (int op = 0; op < rounding->relaxation.graph->count; op++) {
        double time_s = relaxation_fractional_s(&rounding->relaxation, op);
        struct curve *allowed = &rounding->allowed[op];

        if (isnan(time_s))
            continue;
        /* An operation that the deadline has forced off its side starts again. */
        if (!allowed->points || time_s < allowed->points[0].time_s)
            *allowed = *pareto_of(&rounding->relaxation, op);
        *allowed = choose_side(*allowed, time_s);
        if (!relaxation_narrow(&rounding->relaxation, op, *allowed, arena, error))
            return false;
    }
    relaxation_resolve(&rounding->relaxation);
    return true;
}

bool round_relaxation(const struct relaxation *relaxation, int dives, int *core_mhz,
                      struct error *error)
{
    SCRATCH(scratch);
    const struct graph *graph = relaxation->graph;
    struct rounding rounding = {
        .allowed = NEW(&scratch, struct curve, graph->count),
        .choice = NEW(&scratch, int, graph->count),
        .states = arena_alloc(&scratch, (size_t)graph_longest_rank(graph), sizeof *rounding.states),
        .best_j = INFINITY,
    };

    if (!relaxation_fork(relaxation, &scratch, &rounding.relaxation, error) ||
        !op_windows_create(graph, relaxation->pareto.transfer_s, 0, &scratch, &rounding.windows,
                           error))
        return false;
    for (int i = 0; i <= dives; i++) {
        if (i && !dive(&rounding, &scratch, error))
            return false;
        round_and_improve(&rounding);
        keep_if_best(&rounding, core_mhz);
    }
    return true;
}

/*
 * The exact search is branch and bound, over the operations in the order that they run. At the
 * relaxation's price of time, each point of a curve has a reduced cost: its excess over the
 * cheapest. A plan lies above the relaxation by at least the sum of its reduced costs, so a branch
 * ends where they fill the gap.
 */

enum { STEPS_MAX = 200000 };

#define ROUNDING_J 1e-5 /* of the relaxation's integers */

/* One operation, and the sums up to and including it. */
struct level {
    const struct curve *curve;
    double price_w, cheapest_j;
    int choice;
    double excess_j, energy_j, end_s;
};

struct tree {
    const struct graph *graph;
    double transfer_s;
    struct level levels[1 + EXACT_OPS_MAX]; /* the first is empty */
    double due_s[EXACT_OPS_MAX], finish_s[EXACT_OPS_MAX];
};

static double priced_j(const struct level *level, int choice)
{
    const struct point *point = &level->curve->points[choice];

    return point->energy_j + level->price_w * point->time_s;
}

static void start_tree(struct tree *tree, const struct relaxation *relaxation, double limit_s)
{
    const struct graph *graph = tree->graph;
    double fastest_s[EXACT_OPS_MAX];

    for (int i = 0; i < graph->count; i++) {
        int op = graph->order[i];
        struct level *level = &tree->levels[1 + i];

        *level = (struct level){pareto_of(relaxation, op), relaxation_price_w(relaxation, op),
                                INFINITY, .choice = -1};
        for (int choice = 0; choice < level->curve->count; choice++)
            level->cheapest_j = lesser(level->cheapest_j, priced_j(level, choice));
        fastest_s[op] = level->curve->points[0].time_s;
    }
    graph_run_late(graph, fastest_s, tree->transfer_s, limit_s, tree->due_s);
}

/* Moves a level on to its next choice that is on time and within the gap, or else to -1. */
static bool advance(struct tree *tree, int depth, double gap_j)
{
    struct level *level = &tree->levels[depth], *above = level - 1;
    int op = tree->graph->order[depth - 1];
    double start_s = graph_ready_s(tree->graph, op, tree->transfer_s, tree->finish_s);

    while (++level->choice < level->curve->count) {
        const struct point *point = &level->curve->points[level->choice];

        tree->finish_s[op] = start_s + point->time_s;
        if (tree->finish_s[op] > tree->due_s[op])
            break;
        level->excess_j = above->excess_j + priced_j(level, level->choice) - level->cheapest_j;
        level->energy_j = above->energy_j + point->energy_j;
        level->end_s = greater(above->end_s, tree->finish_s[op]);
        if (level->excess_j < gap_j + ROUNDING_J)
            return true;
    }
    level->choice = -1;
    return false;
}

static void read_clocks(const struct tree *tree, int *core_mhz)
{
    for (int i = 0; i < tree->graph->count; i++) {
        const struct level *level = &tree->levels[1 + i];
        core_mhz[tree->graph->order[i]] = level->curve->points[level->choice].core_mhz;
    }
}

bool search_exactly(struct relaxation *relaxation, double limit_s, double gap_j, int *core_mhz)
{
    struct tree tree = {.graph = relaxation->graph, .transfer_s = relaxation->pareto.transfer_s};
    const struct level *leaf = &tree.levels[tree.graph->count];
    double bound_j = relaxation_solve(relaxation, limit_s);
    bool found = false;

    start_tree(&tree, relaxation, limit_s * (1 + RELAXATION_TOLERANCE));
    for (int depth = 1, steps = 0; depth > 0 && steps < STEPS_MAX; steps++) {
        if (!advance(&tree, depth, gap_j)) {
            depth--;
        } else if (depth < tree.graph->count) {
            depth++;
        } else {
            double above_j = leaf->energy_j + relaxation->time_price_w * leaf->end_s - bound_j;
            if (above_j < gap_j) {
                gap_j = above_j;
                found = true;
                read_clocks(&tree, core_mhz);
            }
        }
    }
    return found;
}
