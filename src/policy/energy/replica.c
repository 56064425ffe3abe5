#include "policy/energy/replica.h"

#include <math.h>

enum { SHARE_STEPS = 5, NOISE_STEPS = 15 };

#define DEVIATIONS 4 /* the median change between two steps is about one deviation of either */

/* One replica's recent steps. */
struct replica_past {
    int order;
    double arrival_s;
    struct window shares; /* its arrival as a share of the last one's; 0 while slowed */
};

bool merger_create(const struct graph *graph, int replicas, struct arena *arena,
                   struct merger *merger, struct error *error)
{
    *merger = (struct merger){
        .graph = graph,
        .replicas = replicas,
        .pasts = NEW(arena, struct replica_past, replicas),
        .scratch = NEW(arena, double, max_int(graph->count, replicas)),
        .merged = step_parts_create(graph, arena),
    };
    return !arena->failed || fail_memory(error);
}

double merger_tolerance(const struct merger *merger)
{
    return fmax(LEAST_TOLERANCE, DEVIATIONS * window_median(&merger->changes, NOISE_STEPS));
}

static void record_arrivals(struct merger *merger, const struct step *steps, const bool *slowed)
{
    struct window changes = {0}; /* a window's worth of replicas is a large enough sample */
    double last_s = 0;

    for (int i = 0; i < merger->replicas; i++) {
        struct replica_past *past = &merger->pasts[i];
        graph_run(merger->graph, steps[i].op_s, 0, merger->scratch);
        double arrival_s = greater(arrival_of(merger->graph, merger->scratch), 1e-9);

        if (past->arrival_s > 0 && past->order == steps[i].order)
            window_add(&changes, fabs(arrival_s / past->arrival_s - 1));
        past->order = steps[i].order;
        past->arrival_s = arrival_s;
        last_s = slowed[i] ? last_s : greater(last_s, arrival_s);
    }
    if (changes.added)
        window_add(&merger->changes, window_median(&changes, WINDOW_SIZE));
    for (int i = 0; i < merger->replicas; i++)
        window_add(&merger->pasts[i].shares, slowed[i] ? 0 : merger->pasts[i].arrival_s / last_s);
}

/* This is a median, so that one slow step does not count as a change in a replica's work. */
static double usual_share(const struct merger *merger, int replica, const bool *slowed)
{
    return slowed[replica] ? -1 : window_median(&merger->pasts[replica].shares, SHARE_STEPS);
}

static void average_in(struct merger *merger, const struct step *step, double weight)
{
    struct step_parts merged = merger->merged;

    for (int op = 0; op < merger->graph->count; op++) {
        merged.op_s[op] += weight * (step->op_s[op] - merged.op_s[op]);
        merged.start_s[op] += weight * (step->start_s[op] - merged.start_s[op]);
    }
    for (int rank = 0; rank < merger->graph->ranks; rank++) {
        const struct rank_step *from = &step->ranks[rank];
        struct rank_step *into = &merged.ranks[rank];

        into->time_s += weight * (from->time_s - into->time_s);
        into->energy_j += weight * (merger->replicas * from->energy_j - into->energy_j);
        if (isnan(into->core_mhz))
            into->core_mhz = from->core_mhz;
        else if (!isnan(from->core_mhz))
            into->core_mhz += weight * (from->core_mhz - into->core_mhz);
    }
}

struct step merger_merge(struct merger *merger, const struct step *steps, const bool *slowed)
{
    struct step_parts merged = merger->merged;
    struct step step = {.index = steps->index,
                        .op_s = merged.op_s,
                        .start_s = merged.start_s,
                        .ranks = merged.ranks,
                        .scaling = steps->scaling};
    struct tally switch_s = {0};
    double best = 0;
    int unslowed = 0, busiest = 0;

    record_arrivals(merger, steps, slowed);
    for (int i = 0; i < merger->replicas; i++) {
        if (!slowed[i])
            step.order = unslowed++ && step.order != steps[i].order ? ORDER_MIXED : steps[i].order;
        best = greater(best, usual_share(merger, i, slowed));
        step.span_s = greater(step.span_s, steps[i].span_s);
        tally_add(&switch_s, steps[i].switch_s);
    }
    step.energy_j = replicas_energy_j(steps, merger->replicas);
    step.switch_s = tally_mean(&switch_s);
    if (unslowed == 0)
        return (struct step){.index = step.index, .order = ORDER_MIXED};

    for (int op = 0; op < merger->graph->count; op++)
        merged.op_s[op] = merged.start_s[op] = 0;
    for (int rank = 0; rank < merger->graph->ranks; rank++)
        merged.ranks[rank] = (struct rank_step){.core_mhz = NAN};
    double least = best * (1 - lesser(merger_tolerance(merger), 1));
    for (int i = 0; i < merger->replicas; i++)
        if (usual_share(merger, i, slowed) >= least)
            average_in(merger, &steps[i], 1.0 / ++busiest);
    return step;
}

enum { RELAPSE_STEPS = 8 };

static double arrival_with(struct replica_timer *timer, const double *op_s)
{
    const struct pipeline *pipeline = timer->pipeline;

    graph_run(pipeline->graph, op_s, pipeline->profile->transfer_s, timer->finish_s);
    return arrival_of(pipeline->graph, timer->finish_s) / timer->top.arrival_s;
}

static double clock_share(const struct pipeline *pipeline, const struct clock_plan *clock_plan,
                          int op)
{
    int mhz = clock_plan->directive.core_mhz[op];

    return mhz ? (double)mhz / profile_top(pipeline->profile, pipeline->graph->ops[op]).core_mhz
               : 1;
}

/* No work slows by more than its clock does. A pass may begin at the clock of the one before. */
static double least_arrival(struct replica_timer *timer, const struct clock_plan *clock_plan,
                            const double *op_s)
{
    const struct pipeline *pipeline = timer->pipeline;
    const struct graph *graph = pipeline->graph;

    for (int op = 0; op < graph->count; op++) {
        int previous = graph_previous(graph, op);
        if (previous < 0)
            previous = pipeline->cyclic ? graph->count - 1 : op;
        double share = clock_share(pipeline, clock_plan, op);
        double shortfall = greater(share - clock_share(pipeline, clock_plan, previous), 0);

        timer->op_s[op] = share * op_s[op] - shortfall * lesser(op_s[op], pipeline->switch_s);
    }
    return arrival_with(timer, timer->op_s);
}

struct arrival_time replica_time_step(struct replica_timer *timer,
                                      const struct clock_plan *clock_plan, const double *op_s)
{
    struct arrival_time timing = {.arrival = arrival_with(timer, op_s)};

    timing.load = timing.arrival / pace_of(timer, clock_plan);
    timing.least = least_arrival(timer, clock_plan, op_s);
    for (int op = 0; op < timer->pipeline->graph->count; op++)
        timer->op_s[op] = op_s[op] * timer->top.op_s[op] / clock_plan->op_s[op];
    timing.as_found = arrival_with(timer, timer->op_s);
    return timing;
}

/* One that keeps up on the GPUs as found, but is late under the plan, is left to the guard. */
void replica_judge(struct replica *replica, double bar, const struct step *step)
{
    bool late = replica->least.added >= EVIDENCE_STEPS &&
                window_least(&replica->least, EVIDENCE_STEPS) > bar;

    replica->baseline_steps = step->order == ORDER_BASELINE ? replica->baseline_steps + 1 : 0;
    if (!late && replica_is_late(replica)) {
        struct replica fresh = {.cleared = replica->verdict == SUSPECTED ? step->index : 0};
        window_add(&fresh.loads, window_least(&replica->loads, 1));
        *replica = fresh;
    } else if (late && replica->baseline_steps) {
        /* The first such step begins at our clock. */
        replica->verdict = replica->baseline_steps > 1 ? STRAGGLES : SUSPECTED;
    } else if (late && replica->cleared && step->index - replica->cleared < RELAPSE_STEPS) {
        replica->cleared = step->index;
    } else if (late && !replica_is_late(replica)) {
        replica->verdict = SUSPECTED;
    }
}

double pace_observe(struct pace *pace, struct pace_sample sample)
{
    double band = 1 + sample.tolerance, lost = 0;

    if (!sample.any_slowed) {
        lost = sample.pace * band > pace->seen ? 0 : pace->doubt;
        pace->trusted = sample.pace;
    }
    pace->seen = sample.pace;
    pace->trusted = lesser(pace->trusted, pace->seen * band);

    bool worsened = pace->seen > pace->trusted * band;
    pace->doubt = worsened ? pace->doubt + pace->seen - pace->trusted : 0;

    /* A straggler that seems to recover only in part may now be waiting for the others. */
    pace->worst = sample.any_late ? greater(pace->worst, pace->seen) : 0;
    bool eased = pace->seen * band < pace->worst;

    if (sample.step >= pace->trial)
        pace->trial = 0;
    pace->wants_trial = !pace->trial && (worsened || eased);
    if (pace->trial || pace->wants_trial)
        pace->worst = 0;
    return lost;
}
