#include "session/forecaster.h"

#include <math.h>

#include "policy/energy/forecast.h"

enum { WARM_UP_STEPS = 2, LEAST_STEPS = 3, ENOUGH_STEPS = 12 };

#define ENOUGH_S 10

void forecaster_join(struct forecaster *forecaster, struct link *link, const struct hello *hello)
{
    struct error unused;

    if (forecaster->done)
        return;
    if (forecaster->rank_table.present == 0) {
        arena_free(&forecaster->arena);
        forecaster->has_graph = false;
        forecaster->steps = 0;
    }
    rank_table_join(&forecaster->rank_table, link, hello, &unused);
}

void forecaster_leave(struct forecaster *forecaster, const struct link *link)
{
    struct member *member = rank_table_find(&forecaster->rank_table, link);

    if (member)
        rank_table_leave(&forecaster->rank_table, member);
}

static bool build_graph(struct forecaster *forecaster)
{
    struct arena *arena = &forecaster->arena;
    struct graph *graph = &forecaster->graph;
    struct error unused;

    arena_free(arena);
    forecaster->gpu = forecaster->rank_table.members[0].hello.gpu;
    if (!rank_table_build_graph(&forecaster->rank_table, arena, graph, &unused))
        return false;
    forecaster->op_s = NEW(arena, double, graph->count);
    forecaster->ranks = NEW(arena, struct rank_step, graph->ranks);
    return learning_create(graph,
                           (struct clocks){forecaster->gpu.clock_count, forecaster->gpu.core_mhz},
                           arena, &forecaster->learning, &unused);
}

static void take_step(struct forecaster *forecaster)
{
    const struct rank_table *rank_table = &forecaster->rank_table;

    if (++forecaster->steps <= WARM_UP_STEPS || rank_table_step_shape(rank_table) != SHAPE_PIPELINE)
        return;
    if (!forecaster->has_graph || !rank_table_step_follows(rank_table, &forecaster->graph))
        forecaster->has_graph = build_graph(forecaster);
    for (int replica = 0; forecaster->has_graph && replica < rank_table->replicas; replica++) {
        struct step step = rank_table_read_step(rank_table, &forecaster->graph, replica,
                                                forecaster->op_s, forecaster->ranks);
        step_stats_add(&forecaster->learning.baseline, &step);
    }
}

void forecaster_add(struct forecaster *forecaster, const struct link *link,
                    struct step_report *report)
{
    struct rank_table *rank_table = &forecaster->rank_table;
    struct member *member = rank_table_find(rank_table, link);

    if (!member) {
        op_list_free(&report->ops);
        return;
    }
    member_add_report(member, report);
    for (; rank_table_has_step(rank_table); rank_table_drop_step(rank_table))
        take_step(forecaster);
}

static long steps_gathered(const struct forecaster *forecaster)
{
    if (!forecaster->has_graph)
        return 0;
    return step_stats_steps(&forecaster->learning.baseline) /
           max_int(forecaster->rank_table.replicas, 1);
}

bool forecaster_has_enough(const struct forecaster *forecaster)
{
    long steps = steps_gathered(forecaster);

    return steps >= ENOUGH_STEPS &&
           (double)steps * forecaster->learning.baseline.ranks[0].time_s.mean >= ENOUGH_S;
}

static bool check_forecastable(const struct forecaster *forecaster, struct error *error)
{
    const struct rank_table *rank_table = &forecaster->rank_table;

    for (int i = 0; i < rank_table->size; i++)
        if (rank_table_shares_gpu(rank_table, &rank_table->members[i]))
            return fail(error, "several ranks share a GPU");
    if (steps_gathered(forecaster) < LEAST_STEPS)
        return fail(error, "too few of its steps were alike");
    return forecaster->gpu.clock_count > 1 || fail(error, "its GPUs list no choice of clocks");
}

bool forecaster_finish(struct forecaster *forecaster, double *saving, struct error *error)
{
    *saving = NAN;
    bool ok = !forecaster->has_graph || (check_forecastable(forecaster, error) &&
                                         forecast_saving(&forecaster->learning, saving, error));

    rank_table_free(&forecaster->rank_table);
    arena_free(&forecaster->arena);
    *forecaster = (struct forecaster){.done = true};
    return ok;
}
