/*
 * Each operation, in order, takes the cheapest clock that ends no later than the relaxation does,
 * and polish.c improves on that.
 *
 * Where a real curve lies far above its hull, an operation between two corners loses much by this.
 * So each such operation is then confined to one side of its duration, the relaxation is solved
 * again to let the others adapt, and the result is rounded afresh. The best of a few dives wins.
 */
#include "plan/rounding.h"

#include <math.h>

#include "plan/polish.h"

/* Taking the slower side costs others time, so it is only for operations that are nearly there. */
#define NEARLY_SLOWER 0.7

struct rounding {
    struct relaxation relaxation;
    struct curve *allowed; /* the stretch of its menu that each operation has left */
    int *choice;
    double *finish_s;
    double best_j;
};

static const struct curve *menu_of(const struct rounding *rounding, int op)
{
    return profile_curve(&rounding->relaxation.menus, rounding->relaxation.graph->ops[op]);
}

/* The slowest point that takes no longer than `room_s`, or else the fastest. */
static int slowest_within(const struct curve *menu, double room_s)
{
    int choice = menu->count - 1;

    while (choice > 0 && menu->points[choice].time_s > room_s)
        choice--;
    return choice;
}

static bool round_and_polish(struct rounding *rounding, struct error *error)
{
    const struct relaxation *relaxation = &rounding->relaxation;
    const struct graph *graph = relaxation->graph;
    double tolerance_s = RELAXATION_TOLERANCE * relaxation_end_s(relaxation);

    for (int i = 0; i < graph->count; i++) {
        int op = graph->order[i];
        const struct curve *menu = menu_of(rounding, op);
        double start_s = graph_ready_s(graph, op, relaxation->menus.transfer_s, rounding->finish_s);

        rounding->choice[op] =
            slowest_within(menu, relaxation_finish_s(relaxation, op) + tolerance_s - start_s);
        rounding->finish_s[op] = start_s + menu->points[rounding->choice[op]].time_s;
    }
    return polish(graph, &relaxation->menus, relaxation_end_s(relaxation) + tolerance_s,
                  rounding->choice, error);
}

static void keep_if_best(struct rounding *rounding, int *core_mhz)
{
    const struct relaxation *relaxation = &rounding->relaxation;
    double energy_j = relaxation->time_price_w * relaxation_end_s(relaxation);

    for (int op = 0; op < relaxation->graph->count; op++)
        energy_j += menu_of(rounding, op)->points[rounding->choice[op]].energy_j;
    if (energy_j >= rounding->best_j)
        return;
    rounding->best_j = energy_j;
    for (int op = 0; op < relaxation->graph->count; op++)
        core_mhz[op] = menu_of(rounding, op)->points[rounding->choice[op]].core_mhz;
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
            *allowed = *menu_of(rounding, op);
        *allowed = choose_side(*allowed, time_s);
        if (!relaxation_narrow(&rounding->relaxation, op, *allowed, arena, error))
            return false;
    }
    relaxation_settle(&rounding->relaxation);
    return true;
}

bool round_relaxation(const struct relaxation *relaxation, int dives, int *core_mhz,
                      struct error *error)
{
    SCRATCH(scratch);
    int count = relaxation->graph->count;
    struct rounding rounding = {
        .allowed = NEW(&scratch, struct curve, count),
        .choice = NEW(&scratch, int, count),
        .finish_s = NEW(&scratch, double, count),
        .best_j = INFINITY,
    };

    if (scratch.failed)
        return fail_memory(error);
    if (!relaxation_fork(relaxation, &scratch, &rounding.relaxation, error))
        return false;
    for (int i = 0; i <= dives; i++) {
        if ((i && !dive(&rounding, &scratch, error)) || !round_and_polish(&rounding, error))
            return false;
        keep_if_best(&rounding, core_mhz);
    }
    return true;
}
