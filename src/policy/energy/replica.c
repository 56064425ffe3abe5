#include "policy/energy/replica.h"

enum { RELAPSE_STEPS = 8 };

static double arrival_with(struct benchmark *mark, const double *op_s)
{
    const struct pipeline *pipeline = mark->pipeline;

    graph_run(pipeline->graph, op_s, pipeline->profile->transfer_s, mark->finish_s);
    return arrival_of(pipeline->graph, mark->finish_s) / mark->top.arrival_s;
}

static double clock_share(const struct pipeline *pipeline, const struct clock_plan *clock_plan,
                          int op)
{
    int mhz = clock_plan->directive.core_mhz[op];

    return mhz ? (double)mhz / profile_top(pipeline->profile, pipeline->graph->ops[op]).core_mhz
               : 1;
}

/* No work slows by more than its clock does. A pass may begin at the clock of the one before. */
static double least_arrival(struct benchmark *mark, const struct clock_plan *clock_plan,
                            const double *op_s)
{
    const struct pipeline *pipeline = mark->pipeline;
    const struct graph *graph = pipeline->graph;

    for (int op = 0; op < graph->count; op++) {
        int previous = graph_previous(graph, op);
        if (previous < 0)
            previous = pipeline->cyclic ? graph->count - 1 : op;
        double share = clock_share(pipeline, clock_plan, op);
        double shortfall = greater(share - clock_share(pipeline, clock_plan, previous), 0);

        mark->op_s[op] = share * op_s[op] - shortfall * lesser(op_s[op], pipeline->switch_s);
    }
    return arrival_with(mark, mark->op_s);
}

struct arrival_time time_step(struct benchmark *mark, const struct clock_plan *clock_plan,
                              const double *op_s)
{
    struct arrival_time timing = {.arrival = arrival_with(mark, op_s)};

    timing.load = timing.arrival / pace_of(mark, clock_plan);
    timing.least = least_arrival(mark, clock_plan, op_s);
    for (int op = 0; op < mark->pipeline->graph->count; op++)
        mark->op_s[op] = op_s[op] * mark->top.op_s[op] / clock_plan->op_s[op];
    timing.as_found = arrival_with(mark, mark->op_s);
    return timing;
}

/* One that keeps up on the GPUs as found, and lags again under the plan, is left to the guard. */
void runner_judge(struct runner *runner, double bar, const struct step *step)
{
    bool late =
        runner->least.added >= EVIDENCE_STEPS && window_least(&runner->least, EVIDENCE_STEPS) > bar;

    runner->found = step->order == ORDER_BASELINE ? runner->found + 1 : 0;
    if (!late && runner_lags(runner)) {
        struct runner fresh = {.cleared = runner->verdict == SUSPECTED ? step->index : 0};
        window_add(&fresh.loads, window_least(&runner->loads, 1));
        *runner = fresh;
    } else if (late && runner->found) {
        /* The first such step begins at our clock. */
        runner->verdict = runner->found > 1 ? STRAGGLES : SUSPECTED;
    } else if (late && runner->cleared && step->index - runner->cleared < RELAPSE_STEPS) {
        runner->cleared = step->index;
    } else if (late && !runner_lags(runner)) {
        runner->verdict = SUSPECTED;
    }
}
