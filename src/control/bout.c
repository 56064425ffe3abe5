#include "control/bout.h"

#include <math.h>
#include <string.h>

bool bout_create(const struct graph *graph, struct arena *arena, struct bout *bout,
                 struct error *error)
{
    *bout = (struct bout){
        .graph = graph,
        .op_s = NEW(arena, struct tally, graph->count),
        .ranks = NEW(arena, struct rank_tally, graph->ranks),
    };
    return !arena->failed || fail_memory(error);
}

void bout_clear(struct bout *bout)
{
    memset(bout->op_s, 0, (size_t)bout->graph->count * sizeof *bout->op_s);
    memset(bout->ranks, 0, (size_t)bout->graph->ranks * sizeof *bout->ranks);
    bout->span_s = (struct tally){0};
}

void bout_add(struct bout *bout, const struct step *step)
{
    for (int op = 0; op < bout->graph->count; op++)
        tally_add(&bout->op_s[op], step->op_s[op]);
    for (int rank = 0; rank < bout->graph->ranks; rank++) {
        struct rank_tally *tally = &bout->ranks[rank];
        tally_add(&tally->time_s, step->ranks[rank].time_s);
        tally_add(&tally->energy_j, step->ranks[rank].energy_j);
        tally_add(&tally->core_mhz, step->ranks[rank].core_mhz);
        tally_add(&tally->busy_s, step_busy_s(bout->graph, step, rank));
    }
    tally_add(&bout->span_s, step->span_s);
}

long bout_steps_in(const struct bout *bout, struct bout_length length)
{
    return lround(clamp(ceil(length.seconds / bout_step_s(bout)), length.steps, 1000));
}

double bout_jitter(const struct bout *bout)
{
    double variance = 0, scale = 0;

    for (int op = 0; bout_steps(bout) > 1 && op < bout->graph->count; op++) {
        variance += square(tally_deviation(&bout->op_s[op]));
        scale += square(bout->op_s[op].mean);
    }
    return scale > 0 ? sqrt(variance / scale) : 0;
}

static double rank_variation(const struct bout *bout, int rank)
{
    const struct tally *busy_s = &bout->ranks[rank].busy_s;

    return tally_deviation(busy_s) / busy_s->mean;
}

double bout_variation(const struct bout *bout)
{
    double most = 0;

    for (int rank = 0; rank < bout->graph->ranks; rank++)
        most = fmax(most, rank_variation(bout, rank));
    return most;
}

double bout_tolerance(const struct bout *bout, int rank, double least)
{
    return fmax(least, 4 * rank_variation(bout, rank));
}

bool bout_is_quicker(const struct bout *bout, const struct bout *other, const struct bout *usual,
                     double least)
{
    for (int rank = 0; rank < bout->graph->ranks; rank++)
        if (other->ranks[rank].busy_s.mean / bout->ranks[rank].busy_s.mean - 1 >
            bout_tolerance(usual, rank, least))
            return true;
    return false;
}
