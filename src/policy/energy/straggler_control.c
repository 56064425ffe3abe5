/*
 * A replica's load is when it arrived, over when it should have at its clocks. The pace is the
 * latest arrival, and each replica gets the slowest level at which its load still keeps that pace.
 * Slowing a replica takes two steps of evidence, and speeding it up again takes one.
 *
 * Three things keep our own slowing from being mistaken for a straggler:
 *
 * - A slowed replica never sets the pace.
 * - A straggler is suspected by the least that it could have taken on the GPUs as found, which
 *   needs no profile. It then runs on them as found, which confirms it and measures its pace.
 * - A pace that worsens while any replica is slowed is believed only after a trial (replica.h).
 */
#include "policy/energy/straggler_control.h"

#include <math.h>
#include <string.h>

enum {
    HIGH_WATER_STEPS = 8,
    LASTING_STEPS = 20,     /* a straggler of so many is followed whatever the debt */
    PERMANENT_STEPS = 1000, /* and after so many it is part of the job */
};

#define LEVEL_RATIO 1.005 /* between the paces of two levels */
#define OVERRUN 2.3       /* in a loop's step that is so long, the order has expired */

bool straggler_control_open(struct straggler_control *control, const struct job_model *model,
                            struct replica_balance *balance, struct straggling *straggling,
                            struct arena *arena, struct error *error)
{
    const struct job_setup *job = &model->job;

    *control = (struct straggler_control){
        .model = model,
        .balance = balance,
        .straggling = straggling,
        .count = job->replicas,
        .claim_until = -1,
        .replicas = NEW(arena, struct replica, job->replicas),
        .slowed = NEW(arena, bool, job->replicas),
        .timer.pipeline = &model->tuning.pipeline,
        .timer.op_s = NEW(arena, double, job->graph->count),
        .timer.finish_s = NEW(arena, double, job->graph->count),
    };
    return merger_create(job->graph, job->replicas, arena, &control->merger, error);
}

void straggler_control_close(struct straggler_control *control)
{
    arena_free(&control->arena);
}

static const struct clock_plan *find_level(const struct straggler_control *control, int order)
{
    for (int level = 1; order > 0 && level < PACE_LEVELS; level++)
        if (control->levels[level].directive.id == order)
            return &control->levels[level];
    return NULL;
}

bool straggler_control_gave(const struct straggler_control *control, int order)
{
    return find_level(control, order);
}

static const struct clock_plan *find_plan(const struct straggler_control *control, int order)
{
    if (order == ORDER_BASELINE)
        return &control->timer.top;
    const struct clock_plan *plan = tuning_find_plan(&control->model->tuning, order);
    return plan ? plan : find_level(control, order);
}

/*
 * The optimizer runs after the replicas have synchronised, so it has no time to spare. But one that
 * is over before a change could act keeps the level's clock, and the level's time allows for that.
 */
static bool plan_level(struct straggler_control *control, int level, struct error *error)
{
    SCRATCH(scratch);
    const struct job_setup *job = &control->model->job;
    const struct tuning *tuning = &control->model->tuning;
    const struct clock_plan *top = &control->timer.top;
    double slowdown = (pow(LEVEL_RATIO, level) - 1) * top->arrival_s / top->cost.time_s;
    struct plan plan;

    /*
     * A straggler's optimizer runs as found, so what the plan adds to the others' is made up here.
     */
    for (int op = 0; op < job->graph->count; op++)
        if (job->graph->ops[op].pass == OPTIMIZER)
            slowdown = greater(
                slowdown - (tuning->clock_plan.op_s[op] - top->op_s[op]) / top->cost.time_s, 0);
    if (!plan_cautiously(&tuning->pipeline, tuning->margin.caution, slowdown, true, &scratch, &plan,
                         error))
        return false;
    for (int op = 0; op < job->graph->count; op++)
        if (job->graph->ops[op].pass == OPTIMIZER && top->op_s[op] > tuning->pipeline.switch_s)
            plan.core_mhz[op] = tuning->plan.core_mhz[op];
    if (!clock_plan_make(&tuning->pipeline, plan.core_mhz, &control->arena, &control->levels[level],
                         error))
        return false;
    control->levels[level].directive.id = ++*job->last_id;
    return true;
}

static bool follow_plan(struct straggler_control *control, struct error *error)
{
    const struct tuning *tuning = &control->model->tuning;

    if (control->plan_order == tuning->clock_plan.directive.id)
        return true;
    control->plan_order = tuning->clock_plan.directive.id;
    arena_free(&control->arena);
    memset(control->levels, 0, sizeof control->levels);
    for (int i = 0; i < control->count; i++)
        control->replicas[i].level = 0;

    const int *top_mhz = top_clocks(&tuning->pipeline, &control->arena);
    if (!top_mhz)
        return fail_memory(error);
    return clock_plan_make(&tuning->pipeline, top_mhz, &control->arena, &control->timer.top, error);
}

/* Returns by how much our clocks held up the step beyond its plan, if that is more than noise. */
static double time_replicas(struct straggler_control *control, const struct step *steps)
{
    const struct tuning *tuning = &control->model->tuning;
    double planned = pace_of(&control->timer, &tuning->clock_plan);
    double ordered = 1, as_found = 0, last = 0;

    for (int i = 0; i < control->count; i++) {
        const struct clock_plan *plan = find_plan(control, steps[i].order);
        struct arrival_time time = replica_time_step(&control->timer, plan, steps[i].op_s);
        struct replica *replica = &control->replicas[i];

        window_add(&replica->loads, time.load);
        window_add(&replica->least, time.least);
        window_add(&replica->unslowed, control->slowed[i] ? 0 : time.load * planned);
        ordered = greater(ordered, control->slowed[i] ? planned : pace_of(&control->timer, plan));
        as_found = greater(as_found, time.as_found);
        last = greater(last, time.arrival);
    }
    double lost = last - as_found * ordered;
    bool overran = tuning->pipeline.cyclic && last > OVERRUN;
    return lost > LEAST_TOLERANCE && !overran ? lost : 0;
}

/* If all replicas have become slow, the work has changed, and none is a straggler. */
static void find_stragglers(struct straggler_control *control, const struct step *steps)
{
    double tolerance = merger_tolerance(&control->merger), lightest = INFINITY;

    for (int i = 0; i < control->count; i++)
        lightest = lesser(lightest, window_most(&control->replicas[i].loads, EVIDENCE_STEPS));
    control->late = 0;
    for (int i = 0; i < control->count; i++) {
        struct replica *replica = &control->replicas[i];
        double margin = replica->verdict == STRAGGLES ? tolerance / 2 : tolerance;

        replica_judge(replica, greater(lightest, 1) * (1 + margin), &steps[i]);
        control->late += replica_is_late(replica);
    }
    control->late_steps = control->late ? control->late_steps + 1 : 0;
}

static double find_pace(const struct straggler_control *control)
{
    double pace = 0;

    for (int i = 0; i < control->count; i++) {
        const struct replica *replica = &control->replicas[i];
        const struct window *times =
            replica_is_late(replica) ? &replica->least : &replica->unslowed;
        if (times->added >= EVIDENCE_STEPS)
            pace = greater(pace, window_least(times, EVIDENCE_STEPS));
    }
    return pace;
}

/* The noisier a job is, the further its replicas keep from the pace. */
static bool choose_levels(struct straggler_control *control, struct error *error)
{
    double tolerance = merger_tolerance(&control->merger);
    double pace = pace_believed(&control->pace) / (1 + (tolerance - LEAST_TOLERANCE) / 4);
    double least =
        pace_of(&control->timer, &control->model->tuning.clock_plan) * (1 + LEAST_TOLERANCE);
    bool in_debt = control->balance->debt.no_pacing && control->late_steps < LASTING_STEPS;

    for (int i = 0; i < control->count; i++) {
        struct replica *replica = &control->replicas[i];
        double room = pace / window_most(&replica->loads, HIGH_WATER_STEPS);

        replica->level = replica_is_late(replica) || in_debt || !(room > least)
                             ? 0
                             : (int)clamp(log(room) / log(LEVEL_RATIO), 0, PACE_LEVELS - 1);
        if (replica->level && !control->levels[replica->level].directive.id &&
            !plan_level(control, replica->level, error))
            return false;
    }
    return true;
}

/* A replica that seems to have more work than the baseline's busiest is waiting inside a pass. */
static void record_straggling(const struct straggler_control *control, const struct step *steps)
{
    struct straggling *straggling = control->straggling;
    struct cost top = control->timer.top.cost;
    double idle_w = pipeline_idle_w(&control->model->tuning.pipeline);

    for (int i = 0; i < control->count; i++) {
        double load = lesser(window_least(&control->replicas[i].loads, 1), 1);
        double found_j =
            load * top.energy_j + idle_w * (steps[i].ranks->time_s - load * top.time_s);

        if (isnan(steps[i].energy_j))
            continue;
        straggling->used_j += steps[i].energy_j;
        straggling->as_found_j +=
            steps[i].order == ORDER_BASELINE ? steps[i].energy_j : found_j / control->count;
    }
    straggling->steps++;
}

static bool pace_replicas(struct straggler_control *control, const struct step *steps,
                          struct job_step *job, struct error *error)
{
    struct pace_sample sample = {steps->index, .tolerance = merger_tolerance(&control->merger)};
    struct debt *debt = &control->balance->debt;
    double step_s = control->timer.top.cost.time_s;
    bool straggles = false, all_at_baseline = true;

    for (int i = 0; i < control->count; i++) {
        if (!find_plan(control, steps[i].order))
            return true;
        sample.any_slowed |= control->slowed[i];
        all_at_baseline &= steps[i].order == ORDER_BASELINE;
    }
    double lost = time_replicas(control, steps);
    find_stragglers(control, steps);
    sample.pace = find_pace(control);
    sample.any_late = control->late;
    lost += pace_observe(&control->pace, sample);

    for (int i = 0; i < control->count; i++)
        straggles |= control->replicas[i].verdict == STRAGGLES;
    if (straggles)
        record_straggling(control, steps);
    debt_add_step(debt, lost, straggles || (all_at_baseline && debt->no_slowing),
                  control->model->job.slowdown, step_s);
    if (debt->no_pacing)
        warn(control->model->job.warnings, "slow steps come and go, and each costs time under a "
                                           "plan, so less is saved until that is made up");
    job->lost_s = lost * step_s;
    job->straggler_is_permanent = control->late_steps == PERMANENT_STEPS;
    return choose_levels(control, error);
}

/* Loads are shares of a baseline, so they mean nothing once that has been dropped. */
static void forget_loads(struct straggler_control *control)
{
    memset(control->replicas, 0, (size_t)control->count * sizeof *control->replicas);
    control->late_steps = control->late = 0;
    control->pace = (struct pace){0};
}

static void find_light_replicas(const struct straggler_control *control)
{
    double tolerance = merger_tolerance(&control->merger);
    struct tally loads = {0};

    for (int i = 0; i < control->count; i++) {
        double load = window_median(&control->replicas[i].loads, HIGH_WATER_STEPS);
        if (load * (1 + tolerance) < 1)
            tally_add(&loads, load);
    }
    control->balance->light_share = (double)loads.count / control->count;
    for (int i = 0; i < LOAD_CLASSES; i++)
        control->balance->light_loads[i] = loads.count ? loads.mean : 1;
}

bool straggler_control_observe(struct straggler_control *control, const struct step *steps,
                               struct job_step *job, struct error *error)
{
    for (int i = 0; i < control->count; i++)
        control->slowed[i] = find_level(control, steps[i].order);
    *job = (struct job_step){.step = merger_merge(&control->merger, steps, control->slowed)};

    if (!tuning_has_plan(&control->model->tuning))
        forget_loads(control);
    else if (!follow_plan(control, error) || !pace_replicas(control, steps, job, error))
        return false;
    if (!control->balance->varies)
        find_light_replicas(control);
    job->waited = control->late || steps->index <= control->claim_until;
    return true;
}

bool straggler_control_needs_time(const struct straggler_control *control)
{
    return control->late || !(control->balance->debt.steps <= 0);
}

bool straggler_control_wants_baseline(struct straggler_control *control, long step)
{
    if (control->late)
        control->claim_until = step;
    if (!tuning_has_plan(&control->model->tuning))
        return false;
    if (!control->pace.wants_trial)
        return control->balance->debt.no_slowing && control->late_steps < LASTING_STEPS;
    control->pace.trial = step;
    control->pace.wants_trial = false;
    return true;
}

struct directive straggler_control_direct(const struct straggler_control *control, int replica,
                                          struct directive planned)
{
    const struct tuning *tuning = &control->model->tuning;
    int level = control->replicas[replica].level;

    if (!tuning_has_plan(tuning) || control->plan_order != tuning->clock_plan.directive.id ||
        !tuning_find_plan(tuning, planned.id))
        return planned;
    if (replica_is_late(&control->replicas[replica]))
        return (struct directive){.id = ORDER_BASELINE};
    return level ? control->levels[level].directive : planned;
}
