#include "plan/judge.h"

#include <math.h>
#include <string.h>

#include "base/random.h"

enum { NOISE_DRAWS = 16 };

#define TIME_TOLERANCE 5e-10

/* Log-normal, with a mean of one. */
static double draw_factor(double deviation, struct random *random)
{
    double variance = log1p(square(deviation));

    return exp(sqrt(variance) * random_normal(random) - variance / 2);
}

static struct luck *draw_luck(int ops, struct luck jitter, struct arena *arena)
{
    struct luck *luck = NEW(arena, struct luck, ops * NOISE_DRAWS);
    struct random random = {0};

    for (int i = 0; luck && i < ops * NOISE_DRAWS; i++) {
        luck[i].op = draw_factor(jitter.op, &random);
        luck[i].change = draw_factor(jitter.change, &random);
    }
    return luck;
}

static double noisy_time_s(struct judge *judge, const int *core_mhz)
{
    const struct luck *luck = judge->luck;
    double total_s = 0;

    for (int draw = 0; draw < NOISE_DRAWS; draw++, luck += judge->pipeline->graph->count)
        total_s += timeline_run(&judge->timeline, judge->pipeline, core_mhz, luck).time_s;
    judge->work += (long)NOISE_DRAWS * judge->pipeline->graph->count;
    return total_s / NOISE_DRAWS;
}

/* What a step that takes `time_s` spends on being held open. */
static double held_j(const struct judge *judge, double time_s)
{
    const struct goal *goal = &judge->goal;

    return goal->held ? pipeline_idle_w(judge->pipeline) * greater(goal->deadline_s - time_s, 0)
                      : 0;
}

/* As a share of the deadline. */
static double lateness(const struct judge *judge, double time_s)
{
    return time_s / judge->goal.deadline_s - 1 - TIME_TOLERANCE;
}

bool judge_create(const struct pipeline *pipeline, struct goal goal, struct arena *arena,
                  struct judge *judge, struct error *error)
{
    const struct graph *graph = pipeline->graph;

    if (!profile_covers(pipeline->profile, graph, error))
        return false;
    *judge = (struct judge){
        .pipeline = pipeline,
        .goal = goal,
        .top_mhz = top_clocks(pipeline, arena),
        .trial = NEW(arena, int, graph->count),
    };
    if (goal.jitter.op > 0 || goal.jitter.change > 0)
        judge->luck = draw_luck(graph->count, goal.jitter, arena);
    if (!timeline_create(graph, arena, &judge->timeline, error))
        return false;

    judge->baseline = timeline_run(&judge->timeline, pipeline, judge->top_mhz, NULL);
    if (judge->luck)
        judge->noise_s = noisy_time_s(judge, judge->top_mhz) - judge->baseline.time_s;
    return true;
}

bool judge_open(struct judge *judge, double deadline_s, struct arena *arena, struct plan *best,
                struct error *error)
{
    struct cost baseline = judge->baseline;

    judge->goal.deadline_s = deadline_s;
    judge->best = best;

    double held_baseline_j = baseline.energy_j + held_j(judge, baseline.time_s);
    *best = (struct plan){
        .core_mhz = CLONE(arena, judge->top_mhz, judge->pipeline->graph->count),
        .baseline = baseline,
        .cost = {baseline.time_s,
                 lateness(judge, baseline.time_s) <= 0 ? held_baseline_j : INFINITY},
        .held_baseline_j = held_baseline_j,
    };
    return best->core_mhz || fail_memory(error);
}

static struct cost run_trial(struct judge *judge)
{
    struct cost cost = timeline_run(&judge->timeline, judge->pipeline, judge->trial, NULL);

    judge->work += judge->pipeline->graph->count;
    cost.energy_j += held_j(judge, cost.time_s);
    return cost;
}

static double keep_if_best(struct judge *judge, struct cost cost)
{
    double late = lateness(judge, judge->luck ? noisy_time_s(judge, judge->trial) - judge->noise_s
                                              : cost.time_s);

    if (late <= 0 && cost.energy_j < judge->best->cost.energy_j) {
        judge->best->cost = cost;
        memcpy(judge->best->core_mhz, judge->trial,
               (size_t)judge->pipeline->graph->count * sizeof *judge->trial);
    }
    return late;
}

double judge_trial(struct judge *judge)
{
    return keep_if_best(judge, run_trial(judge));
}

bool judge_accepts(struct judge *judge)
{
    struct cost cost = run_trial(judge);

    return cost.energy_j < judge->best->cost.energy_j && lateness(judge, cost.time_s) <= 0 &&
           keep_if_best(judge, cost) <= 0;
}
