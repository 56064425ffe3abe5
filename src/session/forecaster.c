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

static bool build_graph(struct forecaster *forecaster, struct rank_table *table)
{
    struct arena *arena = &forecaster->arena;
    struct graph *graph = &forecaster->graph;
    struct error unused;

    arena_free(arena);
    forecaster->gpu = table->ranks[0].hello.gpu;
    if (!rank_table_build_graph(table, arena, graph, &unused))
        return false;
    forecaster->parts = step_parts_create(graph, arena);
    return learning_create(graph,
                           (struct clocks){forecaster->gpu.clock_count, forecaster->gpu.core_mhz},
                           arena, &forecaster->learning, &unused);
}

static void take_step(struct forecaster *forecaster, struct rank_table *table)
{
    if (++forecaster->steps <= WARM_UP_STEPS || rank_table_step_shape(table) != SHAPE_PIPELINE)
        return;
    if (!forecaster->has_graph || !rank_table_step_follows(table, &forecaster->graph))
        forecaster->has_graph = build_graph(forecaster, table);
    for (int replica = 0; forecaster->has_graph && replica < table->replicas; replica++) {
        struct step step =
            rank_table_read_step(table, &forecaster->graph, replica, forecaster->parts);
        step_stats_add(&forecaster->learning.baseline, &step);
    }
}

static long steps_gathered(const struct forecaster *forecaster, const struct rank_table *table)
{
    if (!forecaster->has_graph)
        return 0;
    return step_stats_steps(&forecaster->learning.baseline) / max_int(table->replicas, 1);
}

bool forecaster_update(struct forecaster *forecaster, struct rank_table *table)
{
    for (; !forecaster->done && rank_table_has_step(table); rank_table_drop_step(table))
        take_step(forecaster, table);

    long steps = steps_gathered(forecaster, table);
    return steps >= ENOUGH_STEPS &&
           (double)steps * forecaster->learning.baseline.ranks[0].time_s.mean >= ENOUGH_S;
}

static bool check_forecastable(const struct forecaster *forecaster, const struct rank_table *table,
                               struct error *error)
{
    for (int i = 0; i < table->size; i++)
        if (rank_table_shares_gpu(table, &table->ranks[i]))
            return fail(error, "several ranks share a GPU");
    if (steps_gathered(forecaster, table) < LEAST_STEPS)
        return fail(error, "too few of its steps were alike");
    return forecaster->gpu.clock_count > 1 || fail(error, "its GPUs list no choice of clocks");
}

bool forecaster_finish(struct forecaster *forecaster, const struct rank_table *table,
                       double *saving, struct error *error)
{
    *saving = NAN;
    bool ok = !forecaster->has_graph ||
              (check_forecastable(forecaster, table, error) &&
               forecast_saving(&forecaster->learning, forecaster->gpu.name, saving, error));

    arena_free(&forecaster->arena);
    *forecaster = (struct forecaster){.done = true};
    return ok;
}
