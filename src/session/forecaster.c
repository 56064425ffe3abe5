#include "session/forecaster.h"

#include <math.h>

#include "policy/energy/forecast.h"

enum { WARM_UP_STEPS = 2, LEAST_STEPS = 3, ENOUGH_STEPS = 12 };

#define ENOUGH_S 10

void forecaster_restart(struct forecaster *forecaster)
{
    arena_free(&forecaster->arena);
    *forecaster = (struct forecaster){.done = forecaster->done};
}

static bool build_graph(struct forecaster *forecaster, struct rank_table *ranks)
{
    struct arena *arena = &forecaster->arena;
    struct graph *graph = &forecaster->graph;
    struct error unused;

    arena_free(arena);
    forecaster->gpu = ranks->members[0].hello.gpu;
    if (!rank_table_build_graph(ranks, arena, graph, &unused))
        return false;
    forecaster->op_s = NEW(arena, double, graph->count);
    forecaster->ranks = NEW(arena, struct rank_step, graph->ranks);
    return learning_create(graph,
                           (struct clocks){forecaster->gpu.clock_count, forecaster->gpu.core_mhz},
                           arena, &forecaster->learning, &unused);
}

static void take_step(struct forecaster *forecaster, struct rank_table *ranks)
{
    if (++forecaster->steps <= WARM_UP_STEPS || rank_table_step_shape(ranks) != SHAPE_PIPELINE)
        return;
    if (!forecaster->has_graph || !rank_table_step_follows(ranks, &forecaster->graph))
        forecaster->has_graph = build_graph(forecaster, ranks);
    for (int replica = 0; forecaster->has_graph && replica < ranks->replicas; replica++) {
        struct step step = rank_table_read_step(ranks, &forecaster->graph, replica,
                                                forecaster->op_s, forecaster->ranks);
        step_stats_add(&forecaster->learning.baseline, &step);
    }
}

static long steps_gathered(const struct forecaster *forecaster, const struct rank_table *ranks)
{
    if (!forecaster->has_graph)
        return 0;
    return step_stats_steps(&forecaster->learning.baseline) / max_int(ranks->replicas, 1);
}

bool forecaster_update(struct forecaster *forecaster, struct rank_table *ranks)
{
    for (; !forecaster->done && rank_table_has_step(ranks); rank_table_drop_step(ranks))
        take_step(forecaster, ranks);

    long steps = steps_gathered(forecaster, ranks);
    return steps >= ENOUGH_STEPS &&
           (double)steps * forecaster->learning.baseline.ranks[0].time_s.mean >= ENOUGH_S;
}

static bool check_forecastable(const struct forecaster *forecaster, const struct rank_table *ranks,
                               struct error *error)
{
    for (int i = 0; i < ranks->size; i++)
        if (rank_table_shares_gpu(ranks, &ranks->members[i]))
            return fail(error, "several ranks share a GPU");
    if (steps_gathered(forecaster, ranks) < LEAST_STEPS)
        return fail(error, "too few of its steps were alike");
    return forecaster->gpu.clock_count > 1 || fail(error, "its GPUs list no choice of clocks");
}

bool forecaster_finish(struct forecaster *forecaster, const struct rank_table *ranks,
                       double *saving, struct error *error)
{
    *saving = NAN;
    bool ok = !forecaster->has_graph || (check_forecastable(forecaster, ranks, error) &&
                                         forecast_saving(&forecaster->learning, saving, error));

    arena_free(&forecaster->arena);
    *forecaster = (struct forecaster){.done = true};
    return ok;
}
