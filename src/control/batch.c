#include "control/batch.h"

#include <math.h>
#include <string.h>

double step_busy_s(const struct graph *graph, const struct step *step, int rank)
{
    double busy_s = 0;

    for (int op = graph->first[rank]; op < graph->first[rank + 1]; op++)
        busy_s += step->op_s[op];
    return busy_s;
}

bool batch_create(const struct graph *graph, struct arena *arena, struct batch *batch,
                  struct error *error)
{
    *batch = (struct batch){
        .graph = graph,
        .op_s = NEW(arena, struct tally, graph->count),
        .ranks = NEW(arena, struct rank_tally, graph->ranks),
    };
    return !arena->failed || fail_memory(error);
}

void batch_clear(struct batch *batch)
{
    memset(batch->op_s, 0, (size_t)batch->graph->count * sizeof *batch->op_s);
    memset(batch->ranks, 0, (size_t)batch->graph->ranks * sizeof *batch->ranks);
    batch->span_s = (struct tally){0};
}

void batch_add(struct batch *batch, const struct step *step)
{
    for (int op = 0; op < batch->graph->count; op++)
        tally_add(&batch->op_s[op], step->op_s[op]);
    for (int rank = 0; rank < batch->graph->ranks; rank++) {
        struct rank_tally *tally = &batch->ranks[rank];
        tally_add(&tally->time_s, step->ranks[rank].time_s);
        tally_add(&tally->energy_j, step->ranks[rank].energy_j);
        tally_add(&tally->core_mhz, step->ranks[rank].core_mhz);
        tally_add(&tally->busy_s, step_busy_s(batch->graph, step, rank));
    }
    tally_add(&batch->span_s, step->span_s);
}

double batch_jitter(const struct batch *batch)
{
    double variance = 0, scale = 0;

    for (int op = 0; batch_steps(batch) > 1 && op < batch->graph->count; op++) {
        variance += square(tally_deviation(&batch->op_s[op]));
        scale += square(batch->op_s[op].mean);
    }
    return scale > 0 ? sqrt(variance / scale) : 0;
}

static double rank_variation(const struct batch *batch, int rank)
{
    const struct tally *busy_s = &batch->ranks[rank].busy_s;

    return tally_deviation(busy_s) / busy_s->mean;
}

double batch_variation(const struct batch *batch)
{
    double most = 0;

    for (int rank = 0; rank < batch->graph->ranks; rank++)
        most = fmax(most, rank_variation(batch, rank));
    return most;
}

double batch_tolerance(const struct batch *batch, int rank, double least)
{
    return fmax(least, 4 * rank_variation(batch, rank));
}
