#include "recorder/forecaster.h"

#include <math.h>

#include "control/forecast.h"

enum { WARM_UP_STEPS = 2, LEAST_STEPS = 3, ENOUGH_STEPS = 12 };

#define ENOUGH_S 10

void forecaster_join(struct forecaster *forecaster, struct link *link, const struct hello *hello)
{
    struct error unused;

    if (forecaster->done)
        return;
    if (forecaster->team.present == 0) {
        arena_free(&forecaster->arena);
        forecaster->has_graph = false;
        forecaster->steps = 0;
    }
    team_join(&forecaster->team, link, hello, &unused);
}

void forecaster_leave(struct forecaster *forecaster, const struct link *link)
{
    struct member *member = team_find(&forecaster->team, link);

    if (member)
        team_leave(&forecaster->team, member);
}

static bool draw_graph(struct forecaster *forecaster)
{
    struct arena *arena = &forecaster->arena;
    struct graph *graph = &forecaster->graph;
    struct error unused;

    arena_free(arena);
    forecaster->gpu = forecaster->team.members[0].hello.gpu;
    if (!team_draw_graph(&forecaster->team, arena, graph, &unused))
        return false;
    forecaster->op_s = NEW(arena, double, graph->count);
    forecaster->ranks = NEW(arena, struct rank_step, graph->ranks);
    return learning_create(graph,
                           (struct clocks){forecaster->gpu.clock_count, forecaster->gpu.core_mhz},
                           arena, &forecaster->learning, &unused);
}

static void take_step(struct forecaster *forecaster)
{
    const struct team *team = &forecaster->team;

    if (++forecaster->steps <= WARM_UP_STEPS || team_step_shape(team) != SHAPE_PIPELINE)
        return;
    if (!forecaster->has_graph || !team_step_follows(team, &forecaster->graph))
        forecaster->has_graph = draw_graph(forecaster);
    for (int replica = 0; forecaster->has_graph && replica < team->replicas; replica++) {
        struct step step =
            team_read_step(team, &forecaster->graph, replica, forecaster->op_s, forecaster->ranks);
        bout_add(&forecaster->learning.baseline, &step);
    }
}

void forecaster_add(struct forecaster *forecaster, const struct link *link,
                    struct step_report *report)
{
    struct team *team = &forecaster->team;
    struct member *member = team_find(team, link);

    if (!member) {
        op_list_free(&report->ops);
        return;
    }
    member_add_report(member, report);
    for (; team_has_step(team); team_drop_step(team))
        take_step(forecaster);
}

static long steps_gathered(const struct forecaster *forecaster)
{
    if (!forecaster->has_graph)
        return 0;
    return bout_steps(&forecaster->learning.baseline) / max_int(forecaster->team.replicas, 1);
}

bool forecaster_has_enough(const struct forecaster *forecaster)
{
    long steps = steps_gathered(forecaster);

    return steps >= ENOUGH_STEPS &&
           (double)steps * forecaster->learning.baseline.ranks[0].time_s.mean >= ENOUGH_S;
}

static bool check_forecastable(const struct forecaster *forecaster, struct error *error)
{
    const struct team *team = &forecaster->team;

    for (int i = 0; i < team->size; i++)
        if (team_shares_gpu(team, &team->members[i]))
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

    team_free(&forecaster->team);
    arena_free(&forecaster->arena);
    *forecaster = (struct forecaster){.done = true};
    return ok;
}
