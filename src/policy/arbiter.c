/*
 * Four policies decide a job's clocks. They share the model and know nothing of each other, and
 * this file alone says which prevails. From the highest precedence to the lowest:
 *
 * 1. The cap control has the steps that a power cap holds back, whether a site's or a budget's.
 * 2. The region tuner, under `--kernels` only, has the steps in which it times kernels.
 * 3. The straggler control slows replicas that would arrive early, and has the steps that wait for
 *    a straggler.
 * 4. The tuner has all the rest. It learns the job and makes the plan that the others start from.
 *
 * A coming step is directed by the first policy that wants it. A finished step is shown to each in
 * turn until one claims it, since those after that one would mistake it for a new workload.
 *
 * Steps whose microbatches vary in size first pass through the balance control, so that all four
 * see a steady job. Its ranks are then left to lower the tuner's clocks further, step by step.
 */
#include "policy/arbiter.h"

#include <math.h>

#include "policy/energy/balance_control.h"
#include "policy/energy/cap_control.h"
#include "policy/energy/straggler_control.h"
#include "policy/energy/tuner.h"
#include "policy/kernels/region_tuner.h"

#define LEAST_SLOWDOWN 0.0005 /* noise would make every plan exceed a slowdown of exactly 0 */

struct policies {
    struct balance_control balance;
    struct cap_control cap;
    struct region_tuner *regions; /* NULL unless the job asks for them */
    struct straggler_control stragglers;
    struct tuner tuner;
    struct history *history;

    /* What was decided for the step that is being ordered. */
    struct directive directive;
    bool capped;
    struct timing_step timing;
};

bool arbiter_start(struct arbiter *arbiter, struct job_setup job, struct history *history,
                   struct error *error)
{
    struct job_model *model = &arbiter->model;
    struct policies *policies = NEW(&arbiter->arena, struct policies, 1);
    struct region_tuner *regions =
        job.by_region ? NEW(&arbiter->arena, struct region_tuner, 1) : NULL;

    if (arbiter->arena.failed)
        return fail_memory(error);
    job.slowdown = greater(job.slowdown, LEAST_SLOWDOWN);
    job.last_id = &arbiter->last_id;
    model->job = job;
    model->history = policies->history = history;
    arbiter->policies = policies;
    policies->regions = regions;
    cap_control_open(&policies->cap, model, &model->learnt_under_cap);
    if (regions)
        region_tuner_open(regions, model, &model->regions, &history->regions);
    if (tuner_open(&policies->tuner, &model->job, &model->tuning, history, error) &&
        straggler_control_open(&policies->stragglers, model, &model->balance, &history->straggling,
                               &arbiter->arena, error) &&
        balance_control_open(&policies->balance, model, &model->balance, &history->balance, error))
        return true;
    arbiter_end(arbiter);
    return false;
}

void arbiter_end(struct arbiter *arbiter)
{
    struct policies *policies = arbiter->policies;

    if (policies) {
        balance_control_close(&policies->balance);
        cap_control_close(&policies->cap);
        if (policies->regions)
            region_tuner_close(policies->regions);
        straggler_control_close(&policies->stragglers);
        tuner_close(&policies->tuner);
    }
    arena_free(&arbiter->arena);
    arbiter->policies = NULL;
}

void arbiter_set_cap(struct arbiter *arbiter, struct job_cap cap)
{
    arbiter->model.cap = cap;
    if (arbiter->policies)
        cap_control_follow_cap(&arbiter->policies->cap);
}

void arbiter_stop(struct arbiter *arbiter)
{
    if (arbiter->policies)
        tuner_stop(&arbiter->policies->tuner);
}

/* The tuner knows nothing of regions. It sees only that some clocks have become cheaper. */
static bool reprice(struct policies *policies, struct error *error)
{
    SCRATCH(scratch);
    struct profile priced;

    if (!region_tuner_price(policies->regions, &scratch, &priced, error))
        return false;
    tuner_set_energies(&policies->tuner, &priced);
    return true;
}

static bool reprice_and_plan(struct policies *policies, struct error *error)
{
    return reprice(policies, error) && tuner_replan(&policies->tuner, error);
}

void arbiter_stop_regions(struct arbiter *arbiter)
{
    struct policies *policies = arbiter->policies;
    struct error unused;

    if (policies && policies->regions && region_tuner_stop(policies->regions) &&
        !reprice(policies, &unused))
        tuner_stop(&policies->tuner);
}

/* Schedules are built for the switch time that the kernels showed, so the plan is made twice. */
static bool adopt_regions(struct arbiter *arbiter, struct error *error)
{
    struct policies *policies = arbiter->policies;
    const struct region_state *state = &arbiter->model.regions;

    tuner_set_seen_switch_s(&policies->tuner, policies->history->regions.switch_s);
    if (!reprice_and_plan(policies, error) ||
        (state->stage == REGIONS_TIMED && !region_tuner_build(policies->regions, error)))
        return false;
    if (state->stage != REGIONS_IN_USE)
        return true;
    if (!reprice_and_plan(policies, error))
        return false;
    region_tuner_count_changes(policies->regions);
    return true;
}

static bool advance_regions(struct arbiter *arbiter, long step, struct error *error)
{
    enum region_change change;

    if (!region_tuner_advance(arbiter->policies->regions, step, &change, error))
        return false;
    if (change == KERNELS_TIMED)
        return adopt_regions(arbiter, error);
    return change != KERNELS_CHANGED || reprice_and_plan(arbiter->policies, error);
}

static bool observe_cap(struct arbiter *arbiter, struct finished_step step)
{
    struct policies *policies = arbiter->policies;
    enum cap_effect effect = cap_control_observe(&policies->cap, step.replicas, step.throttled);

    if (policies->regions)
        region_tuner_set_capped(policies->regions,
                                effect != CAP_NO_EFFECT || arbiter->model.learnt_under_cap);
    if (effect == CAP_NO_EFFECT)
        return false;
    tuner_skip_capped(&policies->tuner, step.replicas->index);
    if (effect == CAP_SPOILED_BASELINE)
        tuner_forget_baseline(&policies->tuner);
    else if (effect == CAP_OUTGREW_PROFILE)
        tuner_relearn(&policies->tuner);
    return true;
}

static bool observe_replicas(struct policies *policies, const struct step *replicas,
                             struct error *error)
{
    struct job_step job;

    if (!straggler_control_observe(&policies->stragglers, replicas, &job, error))
        return false;
    policies->history->lost_s += job.lost_s;
    if (job.straggler_is_permanent)
        tuner_relearn(&policies->tuner);
    if (!job.waited)
        return tuner_observe(&policies->tuner, &job.step, error);
    tuner_skip(&policies->tuner, job.step.index);
    return true;
}

static bool observe_steady(struct arbiter *arbiter, struct finished_step step, bool *capped,
                           struct error *error)
{
    struct policies *policies = arbiter->policies;
    struct cost cost = {step.replicas->ranks->time_s,
                        replicas_energy_j(step.replicas, arbiter->model.job.replicas)};

    if (arbiter->model.balance.varies)
        cost = step.replicas->scaling.used;
    *capped = observe_cap(arbiter, step);
    if (*capped) {
        step_tally_add(&policies->history->cap_history.steps, cost.time_s, cost.energy_j);
        return true;
    }
    if (policies->regions &&
        region_tuner_observe(policies->regions, step.replicas, step.region_stats))
        tuner_count_as_probe(&policies->tuner, cost);
    else if (!observe_replicas(policies, step.replicas, error))
        return false;
    return !policies->regions || advance_regions(arbiter, step.replicas->index, error);
}

bool arbiter_observe(struct arbiter *arbiter, struct finished_step step, bool *capped,
                     struct error *error)
{
    struct policies *policies = arbiter->policies;
    bool restarts;

    *capped = false;
    if (!balance_control_observe(&policies->balance, step.replicas, &restarts, error))
        return false;
    policies->tuner.still_varies = balance_control_sees_variation(&policies->balance);
    if (restarts)
        tuner_forget_steps(&policies->tuner);
    while ((step.replicas = balance_control_next(&policies->balance)))
        if (!observe_steady(arbiter, step, capped, error))
            return false;
    return !balance_control_wants_safe_clock(&policies->balance) ||
           tuner_use_safe_clock(&policies->tuner, error);
}

bool arbiter_observe_other(struct arbiter *arbiter, long step, struct error *error)
{
    return tuner_observe(&arbiter->policies->tuner,
                         &(struct step){.index = step, .order = ORDER_MIXED}, error);
}

bool arbiter_take_timing(struct arbiter *arbiter, const struct timing *timing, struct error *error)
{
    return arbiter->model.regions.stage != REGIONS_TIMING ||
           region_tuner_take_timing(arbiter->policies->regions, timing, error);
}

const char *arbiter_name_order(const struct arbiter *arbiter, int order)
{
    const struct policies *policies = arbiter->policies;

    if (policies->regions && region_tuner_gave(policies->regions, order))
        return "probe";
    if (straggler_control_gave(&policies->stragglers, order))
        return "paced";
    return tuner_name_order(&policies->tuner, order);
}

void arbiter_decide(struct arbiter *arbiter, long step)
{
    struct policies *policies = arbiter->policies;

    policies->capped = cap_control_direct(&policies->cap, step, &policies->directive);
    if (policies->regions) {
        if (policies->capped)
            region_tuner_set_capped(policies->regions, true);
        policies->timing = region_tuner_direct(policies->regions, step);
    }
    if (policies->capped)
        return;
    if (policies->timing.probe) {
        policies->directive = policies->timing.probe->directive;
        return;
    }
    policies->directive =
        tuner_direct(&policies->tuner, step, !straggler_control_needs_time(&policies->stragglers));
    if (straggler_control_wants_baseline(&policies->stragglers, step) ||
        balance_control_wants_baseline(&policies->balance))
        policies->directive = (struct directive){.id = ORDER_BASELINE};
}

/* Under a cap, and while kernels are timed, all replicas run alike. Only the first is timed. */
struct replica_directive arbiter_direct(const struct arbiter *arbiter, int replica)
{
    const struct policies *policies = arbiter->policies;
    const struct kernel_probe *probe = policies->timing.probe;

    return (struct replica_directive){
        .clocks =
            policies->capped || probe
                ? policies->directive
                : straggler_control_direct(&policies->stragglers, replica, policies->directive),
        .balance = balance_control_direct(&policies->balance, policies->directive),
        .memory_mhz = probe ? probe->memory_mhz : 0,
        .capped = policies->capped,
        .traced = arbiter->model.regions.stage != REGIONS_OFF,
        .timed = probe && replica == 0,
    };
}

/*
 * A pass of varying length can hand over only as it ends. The optimizer's clock is then asked for
 * late, and is left out if that call could hold up the next.
 */
static void adapt_to_sizes(const struct arbiter *arbiter, const struct replica_directive *directive,
                           int op, struct op_directive *of_op)
{
    const struct balance_control *balance = &arbiter->policies->balance;
    const struct op_waits *waits = &balance->sizes.waits.ops[op];

    if (arbiter->model.job.graph->ops[op].pass != OPTIMIZER)
        of_op->handover_s = INFINITY;
    else if (op > 0 && of_op->handover_s > 0 &&
             of_op->handover_s < LONG_CALL * balance_planner_call_s(&balance->planner))
        of_op->core_mhz = directive->clocks.core_mhz[op - 1];
    if (directive->balance) {
        of_op->found_s = balance->sizes.ops[op].found_s;
        of_op->wait = waits->inside ? WAITS_INSIDE : waits->after ? WAITS_AFTER : NO_WAIT;
    }
}

struct op_directive arbiter_direct_op(const struct arbiter *arbiter,
                                      const struct replica_directive *directive, int op)
{
    const struct policies *policies = arbiter->policies;
    struct directive clocks = directive->clocks;
    struct op_directive of_op = {.core_mhz = clocks.core_mhz[op],
                                 .handover_s =
                                     clocks.handover_s ? clocks.handover_s[op] : INFINITY};

    if (arbiter->model.balance.varies) {
        adapt_to_sizes(arbiter, directive, op, &of_op);
    } else if (policies->regions && !policies->capped) {
        of_op.schedule =
            region_tuner_find_schedule(policies->regions, policies->timing, clocks, op);
        of_op.timed =
            directive->timed && region_tuner_times(policies->regions, policies->timing, op);
    }
    return of_op;
}
