/*
 * A replica's load is when it arrived, over when its clocks should have brought it there. The pace
 * is the latest arrival, and each replica gets the slowest rung that its load lets it keep that
 * pace on. Moving down the ladder takes two steps of evidence, and moving back takes one.
 *
 * Three things keep our own slowing from passing for a straggler:
 *
 * - A slowed replica never sets the pace.
 * - A straggler is suspected by the least that it could have taken on the GPUs as found, which
 *   needs no profile. It then runs on them as found, which confirms it and measures its pace.
 * - A pace that worsens while any replica is slowed is believed only after a trial (pace.h).
 */
#include "policy/energy/straggler_control.h"

#include <math.h>
#include <string.h>

enum {
    HIGH_WATER_STEPS = 8,
    LASTING_STEPS = 20, /* a straggler of so many is followed whatever the debt */
    LAGGING_MAX = 1000, /* after which it is how the job is, and the tuner learns it */
};

#define RUNG 1.005     /* the ratio between the paces of two rungs */
#define OVERSTAYED 2.3 /* a loop's step that is so long has left its plan */

bool straggler_control_open(struct straggler_control *straggler_control, struct tuner *tuner,
                            int replicas, struct error *error)
{
    struct arena *arena = &tuner->arena;

    *straggler_control = (struct straggler_control){
        .tuner = tuner,
        .runners = NEW(arena, struct runner, replicas),
        .slowed = NEW(arena, bool, replicas),
        .mark.pipeline = &tuner->pipeline,
        .mark.op_s = NEW(arena, double, tuner->graph->count),
        .mark.finish_s = NEW(arena, double, tuner->graph->count),
    };
    return fold_create(tuner->graph, replicas, arena, &straggler_control->fold, error);
}

void straggler_control_close(struct straggler_control *straggler_control)
{
    arena_free(&straggler_control->arena);
}

static const struct clock_plan *find_rung(const struct straggler_control *straggler_control,
                                          int order)
{
    for (int rung = 1; order > 0 && rung < RUNGS; rung++)
        if (straggler_control->rungs[rung].directive.id == order)
            return &straggler_control->rungs[rung];
    return NULL;
}

static const struct clock_plan *find_clock_plan(const struct straggler_control *straggler_control,
                                                int order)
{
    if (order == ORDER_BASELINE)
        return &straggler_control->mark.top;
    const struct clock_plan *clock_plan = tuner_find_clock_plan(straggler_control->tuner, order);
    return clock_plan ? clock_plan : find_rung(straggler_control, order);
}

/* The optimizer runs after the replicas have met, so it has no time to spare. */
static bool lay_rung(struct straggler_control *straggler_control, int rung, struct error *error)
{
    SCRATCH(scratch);
    struct tuner *tuner = straggler_control->tuner;
    double slowdown = (pow(RUNG, rung) - 1) * straggler_control->mark.top.arrival_s /
                      straggler_control->mark.top.cost.time_s;
    struct plan plan;

    if (!plan_cautiously(&tuner->pipeline, tuner->safety_margin.caution, slowdown, true, &scratch,
                         &plan, error))
        return false;
    for (int op = 0; op < tuner->graph->count; op++)
        if (tuner->graph->ops[op].pass == OPTIMIZER)
            plan.core_mhz[op] = tuner->plan.core_mhz[op];
    if (!clock_plan_lay(&tuner->pipeline, plan.core_mhz, &straggler_control->arena,
                        &straggler_control->rungs[rung], error))
        return false;
    straggler_control->rungs[rung].directive.id = ++tuner->legacy.last_order;
    return true;
}

static bool follow_plan(struct straggler_control *straggler_control, struct error *error)
{
    const struct pipeline *pipeline = &straggler_control->tuner->pipeline;

    if (straggler_control->plan_order == straggler_control->tuner->clock_plan.directive.id)
        return true;
    straggler_control->plan_order = straggler_control->tuner->clock_plan.directive.id;
    arena_free(&straggler_control->arena);
    memset(straggler_control->rungs, 0, sizeof straggler_control->rungs);
    for (int i = 0; i < straggler_control->fold.replicas; i++)
        straggler_control->runners[i].rung = 0;

    const int *top_mhz = top_clocks(pipeline, &straggler_control->arena);
    return top_mhz ? clock_plan_lay(pipeline, top_mhz, &straggler_control->arena,
                                    &straggler_control->mark.top, error)
                   : fail_memory(error);
}

/* Returns by how much our clocks held up the step beyond its plan, if that is more than chance. */
static double time_runners(struct straggler_control *straggler_control, const struct step *steps)
{
    double planned = pace_of(&straggler_control->mark, &straggler_control->tuner->clock_plan);
    double ordered = 1, as_found = 0, last = 0;

    for (int i = 0; i < straggler_control->fold.replicas; i++) {
        const struct clock_plan *clock_plan = find_clock_plan(straggler_control, steps[i].order);
        struct arrival_time timing = time_step(&straggler_control->mark, clock_plan, steps[i].op_s);
        struct runner *runner = &straggler_control->runners[i];

        window_add(&runner->loads, timing.load);
        window_add(&runner->least, timing.least);
        window_add(&runner->unslowed, straggler_control->slowed[i] ? 0 : timing.load * planned);
        ordered = greater(ordered, straggler_control->slowed[i]
                                       ? planned
                                       : pace_of(&straggler_control->mark, clock_plan));
        as_found = greater(as_found, timing.as_found);
        last = greater(last, timing.arrival);
    }
    double lost = last - as_found * ordered;
    bool overstayed = straggler_control->tuner->pipeline.cyclic && last > OVERSTAYED;
    return lost > LEAST_TOLERANCE && !overstayed ? lost : 0;
}

/* If all replicas have turned slow, the work has changed, and that is the tuner's affair. */
static void find_stragglers(struct straggler_control *straggler_control, const struct step *steps)
{
    double tolerance = fold_tolerance(&straggler_control->fold), lightest = INFINITY;

    for (int i = 0; i < straggler_control->fold.replicas; i++)
        lightest =
            lesser(lightest, window_most(&straggler_control->runners[i].loads, EVIDENCE_STEPS));
    straggler_control->lagging = 0;
    for (int i = 0; i < straggler_control->fold.replicas; i++) {
        struct runner *runner = &straggler_control->runners[i];
        double margin = runner->verdict == STRAGGLES ? tolerance / 2 : tolerance;

        runner_judge(runner, greater(lightest, 1) * (1 + margin), &steps[i]);
        straggler_control->lagging += runner_lags(runner);
    }
    straggler_control->lagged = straggler_control->lagging ? straggler_control->lagged + 1 : 0;
}

static double find_pace(const struct straggler_control *straggler_control)
{
    double pace = 0;

    for (int i = 0; i < straggler_control->fold.replicas; i++) {
        const struct runner *runner = &straggler_control->runners[i];
        const struct window *arrivals = runner_lags(runner) ? &runner->least : &runner->unslowed;
        if (arrivals->added >= EVIDENCE_STEPS)
            pace = greater(pace, window_least(arrivals, EVIDENCE_STEPS));
    }
    return pace;
}

static bool is_lasting(const struct straggler_control *straggler_control)
{
    return straggler_control->lagged >= LASTING_STEPS;
}

/* The noisier a job is, the further its replicas keep from the pace. */
static bool choose_rungs(struct straggler_control *straggler_control, struct error *error)
{
    double tolerance = fold_tolerance(&straggler_control->fold);
    double pace = pace_believed(&straggler_control->pace) / (1 + (tolerance - LEAST_TOLERANCE) / 4);
    double least = pace_of(&straggler_control->mark, &straggler_control->tuner->clock_plan) *
                   (1 + LEAST_TOLERANCE);
    bool resting = straggler_control->tuner->legacy.debt.resting && !is_lasting(straggler_control);

    for (int i = 0; i < straggler_control->fold.replicas; i++) {
        struct runner *runner = &straggler_control->runners[i];
        double room = pace / window_most(&runner->loads, HIGH_WATER_STEPS);

        runner->rung = runner_lags(runner) || resting || !(room > least)
                           ? 0
                           : (int)clamp(log(room) / log(RUNG), 0, RUNGS - 1);
        if (runner->rung && !straggler_control->rungs[runner->rung].directive.id &&
            !lay_rung(straggler_control, runner->rung, error))
            return false;
    }
    return true;
}

/* A replica that seems to have more work than the baseline's busiest is waiting inside a pass. */
static void book_straggling(const struct straggler_control *straggler_control,
                            const struct step *steps)
{
    const struct tuner *tuner = straggler_control->tuner;
    struct straggling *straggling = &tuner->history->straggling;
    struct cost top = straggler_control->mark.top.cost;
    double idle_w = pipeline_idle_w(&tuner->pipeline);

    for (int i = 0; i < straggler_control->fold.replicas; i++) {
        double load = lesser(window_least(&straggler_control->runners[i].loads, 1), 1);
        double found_j =
            load * top.energy_j + idle_w * (steps[i].ranks->time_s - load * top.time_s);

        if (isnan(steps[i].energy_j))
            continue;
        straggling->used_j += steps[i].energy_j;
        straggling->as_found_j += steps[i].order == ORDER_BASELINE
                                      ? steps[i].energy_j
                                      : found_j / straggler_control->fold.replicas;
    }
    straggling->steps++;
}

static void book_loss(struct straggler_control *straggler_control, double lost, bool unslowed)
{
    struct tuner *tuner = straggler_control->tuner;
    double step_s = straggler_control->mark.top.cost.time_s;

    tuner->history->lost_s += lost * step_s;
    debt_settle(&tuner->legacy.debt, lost, unslowed, tuner->options.slowdown, step_s);
    if (tuner->legacy.debt.resting)
        warn(tuner->warnings, "slow steps come and go, and each costs time under a plan, so less "
                              "is saved until that is made up");
}

static bool pace(struct straggler_control *straggler_control, const struct step *steps,
                 struct error *error)
{
    struct pace_sample sample = {.step = steps->index,
                                 .tolerance = fold_tolerance(&straggler_control->fold)};
    bool behind = false, all_found = true;

    for (int i = 0; i < straggler_control->fold.replicas; i++) {
        if (!find_clock_plan(straggler_control, steps[i].order))
            return true;
        sample.any_slowed |= straggler_control->slowed[i];
        all_found &= steps[i].order == ORDER_BASELINE;
    }
    double lost = time_runners(straggler_control, steps);
    find_stragglers(straggler_control, steps);
    sample.pace = find_pace(straggler_control);
    sample.any_lags = straggler_control->lagging;
    lost += pace_observe(&straggler_control->pace, sample);

    for (int i = 0; i < straggler_control->fold.replicas; i++)
        behind |= straggler_control->runners[i].verdict == STRAGGLES;
    if (behind)
        book_straggling(straggler_control, steps);
    book_loss(straggler_control, lost,
              behind || (all_found && straggler_control->tuner->legacy.debt.paying));
    if (straggler_control->lagged == LAGGING_MAX)
        tuner_start_again(straggler_control->tuner);
    return choose_rungs(straggler_control, error);
}

/* Loads are shares of a baseline, so they mean nothing once the tuner has set that aside. */
static void forget_loads(struct straggler_control *straggler_control)
{
    memset(straggler_control->runners, 0,
           (size_t)straggler_control->fold.replicas * sizeof *straggler_control->runners);
    straggler_control->lagged = straggler_control->lagging = 0;
    straggler_control->pace = (struct pace){0};
}

bool straggler_control_observe(struct straggler_control *straggler_control,
                               const struct step *steps, struct error *error)
{
    struct tuner *tuner = straggler_control->tuner;

    for (int i = 0; i < straggler_control->fold.replicas; i++)
        straggler_control->slowed[i] = find_rung(straggler_control, steps[i].order);
    struct step step = fold_step(&straggler_control->fold, steps, straggler_control->slowed);

    if (!tuner_has_plan(straggler_control->tuner)) {
        forget_loads(straggler_control);
    } else if (!follow_plan(straggler_control, error) || !pace(straggler_control, steps, error)) {
        tuner_stand_aside(tuner);
        return false;
    }
    if (!straggler_control->lagging && step.index > straggler_control->overlook_until)
        return tuner_observe(tuner, &step, error);
    tuner_overlook(tuner, step.index);
    return true;
}

void straggler_control_prepare(struct straggler_control *straggler_control, long step)
{
    struct tuner *tuner = straggler_control->tuner;
    const struct debt *debt = &tuner->legacy.debt;

    straggler_control->directive =
        tuner_direct(tuner, step, !straggler_control->lagging && debt->steps <= 0);
    if (straggler_control->lagging)
        straggler_control->overlook_until = step;
    if (!tuner_has_plan(tuner))
        return;
    if (straggler_control->pace.wants_trial || (debt->paying && !is_lasting(straggler_control)))
        straggler_control->directive = (struct directive){.id = ORDER_BASELINE};
    if (straggler_control->pace.wants_trial)
        straggler_control->pace.trial = step;
    straggler_control->pace.wants_trial = false;
}

struct directive straggler_control_direct(const struct straggler_control *straggler_control,
                                          int replica)
{
    const struct runner *runner = &straggler_control->runners[replica];

    if (!tuner_has_plan(straggler_control->tuner) ||
        straggler_control->plan_order != straggler_control->tuner->clock_plan.directive.id ||
        !tuner_find_clock_plan(straggler_control->tuner, straggler_control->directive.id))
        return straggler_control->directive;
    if (runner_lags(runner))
        return (struct directive){.id = ORDER_BASELINE};
    return runner->rung ? straggler_control->rungs[runner->rung].directive
                        : straggler_control->directive;
}

struct light_replicas
straggler_control_find_light(const struct straggler_control *straggler_control)
{
    struct tally loads = {0};

    for (int i = 0; i < straggler_control->fold.replicas; i++) {
        double load = window_median(&straggler_control->runners[i].loads, HIGH_WATER_STEPS);
        if (load * (1 + fold_tolerance(&straggler_control->fold)) < 1)
            tally_add(&loads, load);
    }
    return (struct light_replicas){(double)loads.count / straggler_control->fold.replicas,
                                   loads.count ? loads.mean : 1};
}

const char *straggler_control_name_order(const struct straggler_control *straggler_control,
                                         int order)
{
    return find_rung(straggler_control, order) ? "paced"
                                               : tuner_name_order(straggler_control->tuner, order);
}
