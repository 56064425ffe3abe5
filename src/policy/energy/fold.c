#include "policy/energy/fold.h"

#include <math.h>
#include <string.h>

#include "policy/energy/clock_plan.h"

enum { STANDING_STEPS = 5, NOISE_STEPS = 15 };

#define DEVIATIONS 4 /* the median change between two steps is about one deviation of either */

/* One replica's recent past. */
struct strand {
    int order;
    double arrival_s;
    struct window standings; /* its arrival as a share of the last one's; 0 while slowed */
};

bool fold_create(const struct graph *graph, int replicas, struct arena *arena, struct fold *fold,
                 struct error *error)
{
    *fold = (struct fold){
        .graph = graph,
        .replicas = replicas,
        .strands = NEW(arena, struct strand, replicas),
        .scratch = NEW(arena, double, max_int(graph->count, replicas)),
        .op_s = NEW(arena, double, graph->count),
        .ranks = NEW(arena, struct rank_step, graph->ranks),
    };
    return !arena->failed || fail_memory(error);
}

double fold_tolerance(const struct fold *fold)
{
    return fmax(LEAST_TOLERANCE, DEVIATIONS * window_median(&fold->changes, NOISE_STEPS));
}

static void follow_strands(struct fold *fold, const struct step *steps, const bool *slowed)
{
    struct window changes = {0}; /* so many replicas are sample enough */
    double last_s = 0;

    for (int i = 0; i < fold->replicas; i++) {
        struct strand *strand = &fold->strands[i];
        graph_run(fold->graph, steps[i].op_s, 0, fold->scratch);
        double arrival_s = greater(arrival_of(fold->graph, fold->scratch), 1e-9);

        if (strand->arrival_s > 0 && strand->order == steps[i].order)
            window_add(&changes, fabs(arrival_s / strand->arrival_s - 1));
        strand->order = steps[i].order;
        strand->arrival_s = arrival_s;
        last_s = slowed[i] ? last_s : greater(last_s, arrival_s);
    }
    if (changes.added)
        window_add(&fold->changes, window_median(&changes, WINDOW_SIZE));
    for (int i = 0; i < fold->replicas; i++)
        window_add(&fold->strands[i].standings,
                   slowed[i] ? 0 : fold->strands[i].arrival_s / last_s);
}

/* Goes by several steps, so that a replica's hiccup shows as the job's and not as its work. */
static double standing_of(const struct fold *fold, int replica, const bool *slowed)
{
    return slowed[replica] ? -1 : window_median(&fold->strands[replica].standings, STANDING_STEPS);
}

static void average_in(struct fold *fold, const struct step *step, double weight)
{
    for (int op = 0; op < fold->graph->count; op++)
        fold->op_s[op] += weight * (step->op_s[op] - fold->op_s[op]);
    for (int rank = 0; rank < fold->graph->ranks; rank++) {
        const struct rank_step *from = &step->ranks[rank];
        struct rank_step *into = &fold->ranks[rank];

        into->time_s += weight * (from->time_s - into->time_s);
        into->energy_j += weight * (fold->replicas * from->energy_j - into->energy_j);
        if (isnan(into->core_mhz))
            into->core_mhz = from->core_mhz;
        else if (!isnan(from->core_mhz))
            into->core_mhz += weight * (from->core_mhz - into->core_mhz);
    }
}

struct step fold_step(struct fold *fold, const struct step *steps, const bool *slowed)
{
    struct step step = {.index = steps->index, .op_s = fold->op_s, .ranks = fold->ranks};
    struct tally switch_s = {0};
    double best = 0;
    int unslowed = 0, busiest = 0;

    follow_strands(fold, steps, slowed);
    for (int i = 0; i < fold->replicas; i++) {
        if (!slowed[i])
            step.order = unslowed++ && step.order != steps[i].order ? ORDER_MIXED : steps[i].order;
        best = greater(best, standing_of(fold, i, slowed));
        step.span_s = greater(step.span_s, steps[i].span_s);
        tally_add(&switch_s, steps[i].switch_s);
    }
    step.energy_j = replicas_energy_j(steps, fold->replicas);
    step.switch_s = tally_mean(&switch_s);
    if (unslowed == 0)
        return (struct step){.index = step.index, .order = ORDER_MIXED};

    memset(fold->op_s, 0, (size_t)fold->graph->count * sizeof *fold->op_s);
    for (int rank = 0; rank < fold->graph->ranks; rank++)
        fold->ranks[rank] = (struct rank_step){.core_mhz = NAN};
    double least = best * (1 - lesser(fold_tolerance(fold), 1));
    for (int i = 0; i < fold->replicas; i++)
        if (standing_of(fold, i, slowed) >= least)
            average_in(fold, &steps[i], 1.0 / ++busiest);
    return step;
}
