#include "policy/energy/step_stats.h"

#include <math.h>
#include <string.h>

bool step_stats_create(const struct graph *graph, struct arena *arena,
                       struct step_stats *step_stats, struct error *error)
{
    *step_stats = (struct step_stats){
        .graph = graph,
        .op_s = NEW(arena, struct tally, graph->count),
        .ranks = NEW(arena, struct rank_tally, graph->ranks),
    };
    return !arena->failed || fail_memory(error);
}

void step_stats_clear(struct step_stats *step_stats)
{
    memset(step_stats->op_s, 0, (size_t)step_stats->graph->count * sizeof *step_stats->op_s);
    memset(step_stats->ranks, 0, (size_t)step_stats->graph->ranks * sizeof *step_stats->ranks);
    step_stats->span_s = (struct tally){0};
}

void step_stats_add(struct step_stats *step_stats, const struct step *step)
{
    for (int op = 0; op < step_stats->graph->count; op++)
        tally_add(&step_stats->op_s[op], step->op_s[op]);
    for (int rank = 0; rank < step_stats->graph->ranks; rank++) {
        struct rank_tally *tally = &step_stats->ranks[rank];
        tally_add(&tally->time_s, step->ranks[rank].time_s);
        tally_add(&tally->energy_j, step->ranks[rank].energy_j);
        tally_add(&tally->core_mhz, step->ranks[rank].core_mhz);
        tally_add(&tally->busy_s, step_busy_s(step_stats->graph, step, rank));
    }
    tally_add(&step_stats->span_s, step->span_s);
}

long step_stats_steps_in(const struct step_stats *step_stats, struct step_stats_length length)
{
    return lround(clamp(ceil(length.seconds / step_stats_step_s(step_stats)), length.steps, 1000));
}

double step_stats_jitter(const struct step_stats *step_stats)
{
    double variance = 0, scale = 0;

    for (int op = 0; step_stats_steps(step_stats) > 1 && op < step_stats->graph->count; op++) {
        variance += square(tally_deviation(&step_stats->op_s[op]));
        scale += square(step_stats->op_s[op].mean);
    }
    return scale > 0 ? sqrt(variance / scale) : 0;
}

static double rank_variation(const struct step_stats *step_stats, int rank)
{
    const struct tally *busy_s = &step_stats->ranks[rank].busy_s;

    return tally_deviation(busy_s) / busy_s->mean;
}

double step_stats_variation(const struct step_stats *step_stats)
{
    double most = 0;

    for (int rank = 0; rank < step_stats->graph->ranks; rank++)
        most = fmax(most, rank_variation(step_stats, rank));
    return most;
}

double step_stats_tolerance(const struct step_stats *step_stats, int rank, double least)
{
    return fmax(least, 4 * rank_variation(step_stats, rank));
}

bool step_stats_is_quicker(const struct step_stats *step_stats, const struct step_stats *other,
                           const struct step_stats *usual, double least)
{
    for (int rank = 0; rank < step_stats->graph->ranks; rank++)
        if (other->ranks[rank].busy_s.mean / step_stats->ranks[rank].busy_s.mean - 1 >
            step_stats_tolerance(usual, rank, least))
            return true;
    return false;
}
