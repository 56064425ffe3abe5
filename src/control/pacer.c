/*
 * A replica's load is when it arrived, over when its clocks should have brought it there. The pace
 * is the latest arrival, and each replica gets the slowest rung that its load lets it keep that
 * pace on. Moving down the ladder takes two steps of evidence, and moving back takes one.
 *
 * Three things keep our own slowing from passing for a straggler:
 *
 * - A slowed replica never sets the pace.
 * - A straggler is suspected by the least that it could have taken on the GPUs as found, which
 * needs no profile. It then runs on them as found, which confirms it and measures its pace. One
 * that keeps up there, and lags again under the plan, is left to the guard.
 * - Replicas may wait for each other inside a pass, and then a slowed one slows the rest. So a
 *   pace that worsens while any is slowed is believed only after a trial step in which none is.
 *   So is a straggler that seems to have recovered only in part.
 */
#include "control/pacer.h"

#include <math.h>
#include <string.h>

enum {
    EVIDENCE_STEPS = 2,
    HIGH_WATER_STEPS = 8,
    RELAPSE_STEPS = 8,
    STRAGGLING_STEPS_MAX = 1000, /* after which it is how the job is, and the tuner learns it */
};

#define RUNG 1.005    /* the ratio between the paces of two rungs */
#define MOST_DEBT 1.0 /* in steps; a straggler's recovery costs two or three times its lag */

struct runner {
    struct window loads;
    struct window least;    /* its arrival on the GPUs as found would be no earlier */
    struct window unslowed; /* its arrival under the tuner's plan; 0 if it was slowed */
    enum { KEEPS_UP, SUSPECTED, STRAGGLES } verdict;
    long cleared; /* the last step in which it was suspected without cause, or 0 */
    int rung;     /* 0 for the tuner's plan */
};

static bool lags(const struct runner *runner)
{
    return runner->verdict != KEEPS_UP;
}

bool pacer_open(struct pacer *pacer, struct tuner *tuner, int replicas, struct error *error)
{
    struct arena *arena = &tuner->arena;

    *pacer = (struct pacer){
        .tuner = tuner,
        .runners = NEW(arena, struct runner, replicas),
        .slowed = NEW(arena, bool, replicas),
        .op_s = NEW(arena, double, tuner->graph->count),
        .finish_s = NEW(arena, double, tuner->graph->count),
    };
    return fold_create(tuner->graph, replicas, arena, &pacer->fold, error);
}

void pacer_close(struct pacer *pacer)
{
    arena_free(&pacer->arena);
}

static bool is_pacing(const struct pacer *pacer)
{
    return pacer->fold.replicas > 1 && tuner_has_plan(pacer->tuner);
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
        return &pacer->top;
    const struct course *course = tuner_find_course(pacer->tuner, order);
    return course ? course : find_rung(pacer, order);
}

/* The optimizer runs after the replicas have met, so it has no time to spare. */
static bool lay_rung(struct pacer *pacer, int rung, struct error *error)
{
    SCRATCH(scratch);
    struct tuner *tuner = pacer->tuner;
    double slowdown = (pow(RUNG, rung) - 1) * pacer->top.arrival_s / pacer->top.cost.time_s;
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
    return top_mhz ? course_lay(pipeline, top_mhz, &pacer->arena, &pacer->top, error)
                   : fail_memory(error);
}

/* As a share of the baseline's. */
static double arrival_with(struct pacer *pacer, const double *op_s)
{
    graph_run(pacer->tuner->graph, op_s, pacer->tuner->profile.transfer_s, pacer->finish_s);
    return arrival_of(pacer->tuner->graph, pacer->finish_s) / pacer->top.arrival_s;
}

static double pace_of(const struct pacer *pacer, const struct course *course)
{
    return course->arrival_s / pacer->top.arrival_s;
}

static double clock_share(const struct tuner *tuner, const struct course *course, int op)
{
    int mhz = course->directive.core_mhz[op];

    return mhz ? (double)mhz / profile_top(&tuner->profile, tuner->graph->ops[op]).core_mhz : 1;
}

/* No work slows by more than its clock does. A pass may begin at the clock of the one before. */
static double least_arrival(struct pacer *pacer, const struct course *course, const double *op_s)
{
    const struct tuner *tuner = pacer->tuner;
    const struct graph *graph = tuner->graph;

    for (int op = 0; op < graph->count; op++) {
        int previous = graph_previous(graph, op);
        if (previous < 0)
            previous = tuner->pipeline.cyclic ? graph->count - 1 : op;
        double share = clock_share(tuner, course, op);
        double shortfall = greater(share - clock_share(tuner, course, previous), 0);

        pacer->op_s[op] = share * op_s[op] - shortfall * lesser(op_s[op], tuner->pipeline.switch_s);
    }
    return arrival_with(pacer, pacer->op_s);
}

/* Returns by how much slowed replicas held up the step. */
static double time_runners(struct pacer *pacer, const struct step *steps)
{
    double planned = pace_of(pacer, &pacer->tuner->course), due = 0, last = 0;

    for (int i = 0; i < pacer->fold.replicas; i++) {
        const struct course *course = find_course(pacer, steps[i].order);
        struct runner *runner = &pacer->runners[i];
        double arrival = arrival_with(pacer, steps[i].op_s);
        double load = arrival / pace_of(pacer, course);
        double least = least_arrival(pacer, course, steps[i].op_s);

        window_add(&runner->loads, load);
        window_add(&runner->least, least);
        window_add(&runner->unslowed, pacer->slowed[i] ? 0 : load * planned);
        due = greater(due, pacer->slowed[i] ? least : arrival);
        last = greater(last, arrival);
    }
    return last - due;
}

static void judge(struct runner *runner, bool late, const struct step *step)
{
    bool as_found = step->order == ORDER_BASELINE;

    if (runner->verdict != KEEPS_UP && !late) {
        struct runner fresh = {.cleared = runner->verdict == SUSPECTED ? step->index : 0};
        window_add(&fresh.loads, window_least(&runner->loads, 1));
        *runner = fresh;
    } else if (late && as_found) {
        runner->verdict = STRAGGLES;
    } else if (late && runner->cleared && step->index - runner->cleared < RELAPSE_STEPS) {
        runner->cleared = step->index;
    } else if (late && runner->verdict == KEEPS_UP) {
        runner->verdict = SUSPECTED;
    }
}

/* If all replicas have turned slow, the work has changed, and that is the tuner's affair. */
static void find_stragglers(struct pacer *pacer, const struct step *steps)
{
    double tolerance = fold_tolerance(&pacer->fold), lightest = INFINITY;

    for (int i = 0; i < pacer->fold.replicas; i++)
        lightest = lesser(lightest, window_most(&pacer->runners[i].loads, EVIDENCE_STEPS));
    pacer->stragglers = 0;
    for (int i = 0; i < pacer->fold.replicas; i++) {
        struct runner *runner = &pacer->runners[i];
        double bar = greater(lightest, 1) * (1 + (lags(runner) ? tolerance / 2 : tolerance));

        judge(runner,
              runner->least.added >= EVIDENCE_STEPS &&
                  window_least(&runner->least, EVIDENCE_STEPS) > bar &&
                  pacer->straggled < STRAGGLING_STEPS_MAX,
              &steps[i]);
        pacer->stragglers += lags(runner);
    }
}

static double find_pace(const struct pacer *pacer)
{
    double pace = 0;

    for (int i = 0; i < pacer->fold.replicas; i++) {
        const struct runner *runner = &pacer->runners[i];
        const struct window *arrivals = lags(runner) ? &runner->least : &runner->unslowed;
        if (arrivals->added >= EVIDENCE_STEPS)
            pace = greater(pace, window_least(arrivals, EVIDENCE_STEPS));
    }
    return pace;
}

static void set_pace(struct pacer *pacer, long index, bool any_slowed)
{
    double pace = find_pace(pacer), band = 1 + fold_tolerance(&pacer->fold);

    if (!any_slowed) {
        pacer->debt += pace * band > pacer->pace ? 0 : pacer->doubt;
        pacer->trusted = pace;
        pacer->doubt = 0;
    }
    if (index >= pacer->trial)
        pacer->trial = 0;
    bool doubted = pace > pacer->trusted * band;
    pacer->doubt = doubted ? pacer->doubt + pace - pacer->trusted : 0;
    pacer->worst = pacer->stragglers ? greater(pacer->worst, pace) : 0;
    pacer->wants_trial = !pacer->trial && (doubted || pace * band < pacer->worst);
    if (pacer->trial || pacer->wants_trial)
        pacer->worst = 0;
    pacer->trusted = lesser(pacer->trusted, pace * band);
    pacer->pace = pace;
}

static bool choose_rungs(struct pacer *pacer, struct error *error)
{
    double pace = pacer->doubt > 0 ? pacer->trusted : pacer->pace;
    double least = pace_of(pacer, &pacer->tuner->course) * (1 + fold_tolerance(&pacer->fold));

    for (int i = 0; i < pacer->fold.replicas; i++) {
        struct runner *runner = &pacer->runners[i];
        double room = pace / window_most(&runner->loads, HIGH_WATER_STEPS);

        runner->rung = lags(runner) || pacer->resting || !(room > least)
                           ? 0
                           : (int)lesser(log(room) / log(RUNG), RUNGS - 1);
        if (runner->rung && !pacer->rungs[runner->rung].directive.id &&
            !lay_rung(pacer, runner->rung, error))
            return false;
    }
    return true;
}

/* Work costs in proportion to its load, and each replica waits for the rest of the step. */
static void book_straggling(const struct pacer *pacer, const struct step *steps)
{
    const struct tuner *tuner = pacer->tuner;
    double idle_w = tuner->graph->ranks * tuner->profile.idle_w;
    double work_j = pacer->top.cost.energy_j - idle_w * pacer->top.cost.time_s;

    for (int i = 0; i < pacer->fold.replicas; i++) {
        double load = window_least(&pacer->runners[i].loads, 1);
        double found_j = (load * work_j + idle_w * steps[i].ranks->time_s) / pacer->fold.replicas;

        if (isnan(steps[i].energy_j))
            continue;
        tuner->history->straggling.used_j += steps[i].energy_j;
        tuner->history->straggling.as_found_j +=
            steps[i].order == ORDER_BASELINE ? steps[i].energy_j : found_j;
    }
    tuner->history->straggling.steps++;
}

/*
 * A step behind a straggler on the GPUs as found is not slowed at all, and so saves up for the
 * recovery. Any other repays from the room between the plan's aim and the allowance.
 */
static void repay(struct pacer *pacer, bool behind)
{
    double allowed = pacer->tuner->options.slowdown;

    if (behind)
        pacer->debt = greater(pacer->debt - allowed, -MOST_DEBT);
    else if (pacer->debt > 0)
        pacer->debt = greater(pacer->debt - (allowed - guard_aim(allowed)) / 2, 0);
    pacer->resting = pacer->debt > (pacer->resting ? MOST_DEBT / 2 : MOST_DEBT);
}

static bool pace(struct pacer *pacer, const struct step *steps, struct error *error)
{
    bool any_slowed = false;

    for (int i = 0; i < pacer->fold.replicas; i++) {
        if (!find_course(pacer, steps[i].order))
            return true;
        any_slowed |= pacer->slowed[i];
    }
    pacer->debt += time_runners(pacer, steps);
    find_stragglers(pacer, steps);
    set_pace(pacer, steps->index, any_slowed);
    if (pacer->stragglers)
        pacer->straggled++;
    else if (pacer->straggled < STRAGGLING_STEPS_MAX)
        pacer->straggled = 0;

    bool behind = false;
    for (int i = 0; i < pacer->fold.replicas; i++)
        behind |= pacer->runners[i].verdict == STRAGGLES;
    if (behind)
        book_straggling(pacer, steps);
    repay(pacer, behind);
    return choose_rungs(pacer, error);
}

/* Loads are shares of a baseline, so they mean nothing once the tuner has set that aside. */
static void forget_loads(struct pacer *pacer)
{
    memset(pacer->runners, 0, (size_t)pacer->fold.replicas * sizeof *pacer->runners);
    pacer->straggled = pacer->stragglers = 0;
    pacer->wants_trial = false;
}

bool pacer_observe(struct pacer *pacer, const struct step *steps, struct error *error)
{
    struct tuner *tuner = pacer->tuner;

    for (int i = 0; i < pacer->fold.replicas; i++)
        pacer->slowed[i] = find_rung(pacer, steps[i].order);
    struct step step = fold_step(&pacer->fold, steps, pacer->slowed);

    if (!is_pacing(pacer)) {
        forget_loads(pacer);
    } else if (!follow_plan(pacer, error) || !pace(pacer, steps, error)) {
        tuner_stand_aside(tuner);
        return false;
    }
    if (!pacer->stragglers && step.index > pacer->overlook_until)
        return tuner_observe(tuner, &step, error);
    tuner_overlook(tuner, step.index);
    return true;
}

void pacer_prepare(struct pacer *pacer, long step)
{
    pacer->directive = tuner_direct(pacer->tuner, step, !pacer->stragglers && pacer->debt <= 0);
    if (pacer->stragglers)
        pacer->overlook_until = step;
    if (pacer->wants_trial && is_pacing(pacer)) {
        pacer->directive = (struct directive){.id = ORDER_BASELINE};
        pacer->wants_trial = false;
        pacer->trial = step;
    }
}

struct directive pacer_direct(const struct pacer *pacer, int replica)
{
    const struct runner *runner = &pacer->runners[replica];

    if (!is_pacing(pacer) || pacer->plan_order != pacer->tuner->course.directive.id ||
        !tuner_find_course(pacer->tuner, pacer->directive.id))
        return pacer->directive;
    if (lags(runner))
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
