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
#include "control/pacer.h"

#include <math.h>
#include <string.h>

enum {
    HIGH_WATER_STEPS = 8,
    LASTING_STEPS = 20, /* a straggler of so many is followed whatever the debt */
    LAGGING_MAX = 1000, /* after which it is how the job is, and the tuner learns it */
};

#define RUNG 1.005     /* the ratio between the paces of two rungs */
#define OVERSTAYED 2.3 /* a loop's step that is so long has left its plan */

bool pacer_open(struct pacer *pacer, struct tuner *tuner, int replicas, struct error *error)
{
    struct arena *arena = &tuner->arena;

    *pacer = (struct pacer){
        .tuner = tuner,
        .runners = NEW(arena, struct runner, replicas),
        .slowed = NEW(arena, bool, replicas),
        .mark.pipeline = &tuner->pipeline,
        .mark.op_s = NEW(arena, double, tuner->graph->count),
        .mark.finish_s = NEW(arena, double, tuner->graph->count),
    };
    return fold_create(tuner->graph, replicas, arena, &pacer->fold, error);
}

void pacer_close(struct pacer *pacer)
{
    arena_free(&pacer->arena);
}

static const struct course *find_rung(const struct pacer *pacer, int order)
{
    for (int rung = 1; order > 0 && rung < RUNGS; rung++)
        if (pacer->rungs[rung].directive.id == order)
            return &pacer->rungs[rung];
    return NULL;
}

static const struct course *find_course(const struct pacer *pacer, int order)
{
    if (order == ORDER_BASELINE)
        return &pacer->mark.top;
    const struct course *course = tuner_find_course(pacer->tuner, order);
    return course ? course : find_rung(pacer, order);
}

/* The optimizer runs after the replicas have met, so it has no time to spare. */
static bool lay_rung(struct pacer *pacer, int rung, struct error *error)
{
    SCRATCH(scratch);
    struct tuner *tuner = pacer->tuner;
    double slowdown =
        (pow(RUNG, rung) - 1) * pacer->mark.top.arrival_s / pacer->mark.top.cost.time_s;
    struct plan plan;

    if (!plan_cautiously(&tuner->pipeline, tuner->prudence.caution, slowdown, true, &scratch, &plan,
                         error))
        return false;
    for (int op = 0; op < tuner->graph->count; op++)
        if (tuner->graph->ops[op].pass == OPTIMIZER)
            plan.core_mhz[op] = tuner->plan.core_mhz[op];
    if (!course_lay(&tuner->pipeline, plan.core_mhz, &pacer->arena, &pacer->rungs[rung], error))
        return false;
    pacer->rungs[rung].directive.id = ++tuner->legacy.last_order;
    return true;
}

static bool follow_plan(struct pacer *pacer, struct error *error)
{
    const struct pipeline *pipeline = &pacer->tuner->pipeline;

    if (pacer->plan_order == pacer->tuner->course.directive.id)
        return true;
    pacer->plan_order = pacer->tuner->course.directive.id;
    arena_free(&pacer->arena);
    memset(pacer->rungs, 0, sizeof pacer->rungs);
    for (int i = 0; i < pacer->fold.replicas; i++)
        pacer->runners[i].rung = 0;

    const int *top_mhz = top_clocks(pipeline, &pacer->arena);
    return top_mhz ? course_lay(pipeline, top_mhz, &pacer->arena, &pacer->mark.top, error)
                   : fail_memory(error);
}

/* Returns by how much our clocks held up the step beyond its plan, if that is more than chance. */
static double time_runners(struct pacer *pacer, const struct step *steps)
{
    double planned = pace_of(&pacer->mark, &pacer->tuner->course);
    double ordered = 1, as_found = 0, last = 0;

    for (int i = 0; i < pacer->fold.replicas; i++) {
        const struct course *course = find_course(pacer, steps[i].order);
        struct arrival_time timing = time_step(&pacer->mark, course, steps[i].op_s);
        struct runner *runner = &pacer->runners[i];

        window_add(&runner->loads, timing.load);
        window_add(&runner->least, timing.least);
        window_add(&runner->unslowed, pacer->slowed[i] ? 0 : timing.load * planned);
        ordered = greater(ordered, pacer->slowed[i] ? planned : pace_of(&pacer->mark, course));
        as_found = greater(as_found, timing.as_found);
        last = greater(last, timing.arrival);
    }
    double lost = last - as_found * ordered;
    bool overstayed = pacer->tuner->pipeline.cyclic && last > OVERSTAYED;
    return lost > LEAST_TOLERANCE && !overstayed ? lost : 0;
}

/* If all replicas have turned slow, the work has changed, and that is the tuner's affair. */
static void find_stragglers(struct pacer *pacer, const struct step *steps)
{
    double tolerance = fold_tolerance(&pacer->fold), lightest = INFINITY;

    for (int i = 0; i < pacer->fold.replicas; i++)
        lightest = lesser(lightest, window_most(&pacer->runners[i].loads, EVIDENCE_STEPS));
    pacer->lagging = 0;
    for (int i = 0; i < pacer->fold.replicas; i++) {
        struct runner *runner = &pacer->runners[i];
        double margin = runner->verdict == STRAGGLES ? tolerance / 2 : tolerance;

        runner_judge(runner, greater(lightest, 1) * (1 + margin), &steps[i]);
        pacer->lagging += runner_lags(runner);
    }
    pacer->lagged = pacer->lagging ? pacer->lagged + 1 : 0;
}

static double find_pace(const struct pacer *pacer)
{
    double pace = 0;

    for (int i = 0; i < pacer->fold.replicas; i++) {
        const struct runner *runner = &pacer->runners[i];
        const struct window *arrivals = runner_lags(runner) ? &runner->least : &runner->unslowed;
        if (arrivals->added >= EVIDENCE_STEPS)
            pace = greater(pace, window_least(arrivals, EVIDENCE_STEPS));
    }
    return pace;
}

static bool is_lasting(const struct pacer *pacer)
{
    return pacer->lagged >= LASTING_STEPS;
}

/* The noisier a job is, the further its replicas keep from the pace. */
static bool choose_rungs(struct pacer *pacer, struct error *error)
{
    double tolerance = fold_tolerance(&pacer->fold);
    double pace = pace_believed(&pacer->pace) / (1 + (tolerance - LEAST_TOLERANCE) / 4);
    double least = pace_of(&pacer->mark, &pacer->tuner->course) * (1 + LEAST_TOLERANCE);
    bool resting = pacer->tuner->legacy.debt.resting && !is_lasting(pacer);

    for (int i = 0; i < pacer->fold.replicas; i++) {
        struct runner *runner = &pacer->runners[i];
        double room = pace / window_most(&runner->loads, HIGH_WATER_STEPS);

        runner->rung = runner_lags(runner) || resting || !(room > least)
                           ? 0
                           : (int)clamp(log(room) / log(RUNG), 0, RUNGS - 1);
        if (runner->rung && !pacer->rungs[runner->rung].directive.id &&
            !lay_rung(pacer, runner->rung, error))
            return false;
    }
    return true;
}

/* A replica that seems to have more work than the baseline's busiest is waiting inside a pass. */
static void book_straggling(const struct pacer *pacer, const struct step *steps)
{
    const struct tuner *tuner = pacer->tuner;
    struct straggling *straggling = &tuner->history->straggling;
    struct cost top = pacer->mark.top.cost;
    double idle_w = pipeline_idle_w(&tuner->pipeline);

    for (int i = 0; i < pacer->fold.replicas; i++) {
        double load = lesser(window_least(&pacer->runners[i].loads, 1), 1);
        double found_j =
            load * top.energy_j + idle_w * (steps[i].ranks->time_s - load * top.time_s);

        if (isnan(steps[i].energy_j))
            continue;
        straggling->used_j += steps[i].energy_j;
        straggling->as_found_j +=
            steps[i].order == ORDER_BASELINE ? steps[i].energy_j : found_j / pacer->fold.replicas;
    }
    straggling->steps++;
}

static void book_loss(struct pacer *pacer, double lost, bool unslowed)
{
    struct tuner *tuner = pacer->tuner;
    double step_s = pacer->mark.top.cost.time_s;

    tuner->history->lost_s += lost * step_s;
    debt_settle(&tuner->legacy.debt, lost, unslowed, tuner->options.slowdown, step_s);
    if (tuner->legacy.debt.resting)
        warn(tuner->warnings, "slow steps come and go, and each costs time under a plan, so less "
                              "is saved until that is made up");
}

static bool pace(struct pacer *pacer, const struct step *steps, struct error *error)
{
    struct pace_sample sample = {.step = steps->index, .tolerance = fold_tolerance(&pacer->fold)};
    bool behind = false, all_found = true;

    for (int i = 0; i < pacer->fold.replicas; i++) {
        if (!find_course(pacer, steps[i].order))
            return true;
        sample.any_slowed |= pacer->slowed[i];
        all_found &= steps[i].order == ORDER_BASELINE;
    }
    double lost = time_runners(pacer, steps);
    find_stragglers(pacer, steps);
    sample.pace = find_pace(pacer);
    sample.any_lags = pacer->lagging;
    lost += pace_observe(&pacer->pace, sample);

    for (int i = 0; i < pacer->fold.replicas; i++)
        behind |= pacer->runners[i].verdict == STRAGGLES;
    if (behind)
        book_straggling(pacer, steps);
    book_loss(pacer, lost, behind || (all_found && pacer->tuner->legacy.debt.paying));
    if (pacer->lagged == LAGGING_MAX)
        tuner_start_again(pacer->tuner);
    return choose_rungs(pacer, error);
}

/* Loads are shares of a baseline, so they mean nothing once the tuner has set that aside. */
static void forget_loads(struct pacer *pacer)
{
    memset(pacer->runners, 0, (size_t)pacer->fold.replicas * sizeof *pacer->runners);
    pacer->lagged = pacer->lagging = 0;
    pacer->pace = (struct pace){0};
}

bool pacer_observe(struct pacer *pacer, const struct step *steps, struct error *error)
{
    struct tuner *tuner = pacer->tuner;

    for (int i = 0; i < pacer->fold.replicas; i++)
        pacer->slowed[i] = find_rung(pacer, steps[i].order);
    struct step step = fold_step(&pacer->fold, steps, pacer->slowed);

    if (!tuner_has_plan(pacer->tuner)) {
        forget_loads(pacer);
    } else if (!follow_plan(pacer, error) || !pace(pacer, steps, error)) {
        tuner_stand_aside(tuner);
        return false;
    }
    if (!pacer->lagging && step.index > pacer->overlook_until)
        return tuner_observe(tuner, &step, error);
    tuner_overlook(tuner, step.index);
    return true;
}

void pacer_prepare(struct pacer *pacer, long step)
{
    struct tuner *tuner = pacer->tuner;
    const struct debt *debt = &tuner->legacy.debt;

    pacer->directive = tuner_direct(tuner, step, !pacer->lagging && debt->steps <= 0);
    if (pacer->lagging)
        pacer->overlook_until = step;
    if (!tuner_has_plan(tuner))
        return;
    if (pacer->pace.wants_trial || (debt->paying && !is_lasting(pacer)))
        pacer->directive = (struct directive){.id = ORDER_BASELINE};
    if (pacer->pace.wants_trial)
        pacer->pace.trial = step;
    pacer->pace.wants_trial = false;
}

struct directive pacer_direct(const struct pacer *pacer, int replica)
{
    const struct runner *runner = &pacer->runners[replica];

    if (!tuner_has_plan(pacer->tuner) || pacer->plan_order != pacer->tuner->course.directive.id ||
        !tuner_find_course(pacer->tuner, pacer->directive.id))
        return pacer->directive;
    if (runner_lags(runner))
        return (struct directive){.id = ORDER_BASELINE};
    return runner->rung ? pacer->rungs[runner->rung].directive : pacer->directive;
}

struct light_replicas pacer_find_light(const struct pacer *pacer)
{
    struct tally loads = {0};

    for (int i = 0; i < pacer->fold.replicas; i++) {
        double load = window_median(&pacer->runners[i].loads, HIGH_WATER_STEPS);
        if (load * (1 + fold_tolerance(&pacer->fold)) < 1)
            tally_add(&loads, load);
    }
    return (struct light_replicas){(double)loads.count / pacer->fold.replicas,
                                   loads.count ? loads.mean : 1};
}

const char *pacer_name_order(const struct pacer *pacer, int order)
{
    return find_rung(pacer, order) ? "paced" : tuner_name_order(pacer->tuner, order);
}
