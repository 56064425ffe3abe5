/*
 *   MEASURING -> PROBING -> PLANNED <-> CHECKING
 *       |  ^                   ^           |
 *       |  +-------------------|-----------+  the workload changed, or the profile is wrong
 *       +----------------------+              a stored profile fits
 *
 * Whatever looks wrong under a plan, the first response is a check: a few steps at baseline. That
 * is always safe, and it tells a job that has become slower from a plan that makes it so. A
 * baseline step also follows the probes, to show that the work has not become quicker meanwhile.
 *
 * Steps that vary too much for any of this run at a SAFE_CLOCK until they settle. That is a single
 * clock, chosen so that even compute-bound work stays within the allowed slowdown.
 */
#include "policy/energy/tuner.h"

#include <math.h>

#include "policy/energy/safe_clock.h"

static const struct step_stats_length SPOT_CHECK = {1, 1.5}, TURN = {1, GROUP_S},
                                      UNEXPECTED_RUN = {2, GROUP_S};

enum {
    RESTARTS_MAX = 3,
    SHARPEN_EVERY = 3, /* while the guard wants a sharper baseline */
    DISTURBANCE_STEPS = 12,
    SWITCH_STEPS = 3, /* whose changes tell how long one takes */
    FIRST_PROBING_PAUSE = 300,
    STEADY_STEPS = 300,
};

#define CHANGED 0.02      /* a rank's working time, between one baseline and the next */
#define FAR_TOO_SLOW 0.02 /* beyond what is allowed: too much for a wider margin to fix */

bool tuner_open(struct tuner *tuner, const struct job_setup *job, struct tuning *tuning,
                struct history *history, struct error *error)
{
    *tuner = (struct tuner){.job = job,
                            .tuning = tuning,
                            .history = history,
                            .stored = job->stored,
                            .guard.allowed = job->slowdown};
    tuning->first_workload = true;
    if (job->new_ranks)
        tuning->probe_after = 0;
    tuner->scratch_s = NEW(&tuner->arena, double, job->graph->count);
    return step_stats_create(job->graph, &tuner->arena, &tuner->check, error) &&
           learning_create(job->graph, job->core, &tuner->arena, &tuning->learning, error);
}

void tuner_close(struct tuner *tuner)
{
    struct tuning *tuning = tuner->tuning;

    tuner->history->recalibrations += tuning->plans_made > 0;
    ledger_close(&tuner->history->ledger);
    *tuning =
        (struct tuning){.probe_after = tuning->probe_after, .probing_pause = tuning->probing_pause};
    switch_timer_clear(&tuner->switch_timer);
    arena_free(&tuner->arena);
    arena_free(&tuner->profile_arena);
    arena_free(&tuner->plan_arena);
}

void tuner_stop(struct tuner *tuner)
{
    tuner->tuning->phase = STOPPED;
}

void tuner_set_energies(struct tuner *tuner, const struct profile *priced)
{
    profile_assign_points(&tuner->tuning->profile, priced);
}

void tuner_set_seen_switch_s(struct tuner *tuner, double switch_s)
{
    if (switch_s > 0)
        switch_timer_set(&tuner->switch_timer, switch_s);
}

/* A pipeline's plans unlock between steps, and so leave nothing over. */
static double leftover_s(const struct tuner *tuner)
{
    if (!graph_is_loop(tuner->job->graph))
        return 0;
    return switch_timer_leftover_s(&tuner->switch_timer,
                                   step_stats_step_s(&tuner->tuning->learning.baseline),
                                   tuner->job->slowdown);
}

static bool is_planned(const struct tuner *tuner, const struct step *step)
{
    return tuning_find_plan(tuner->tuning, step->order) == &tuner->tuning->clock_plan;
}

static void drop_plan(struct tuner *tuner)
{
    arena_free(&tuner->plan_arena);
    tuner->tuning->plan.core_mhz = NULL;
    tuner->tuning->pipeline.lead_s = NULL;
    tuner->tuning->pipeline.profile = &tuner->tuning->profile;
    tuner->tuning->clock_plan = (struct clock_plan){0};
    tuner->tuning->dither = (struct dither){0};
}

bool tuner_replan(struct tuner *tuner, struct error *error)
{
    struct tuning *tuning = tuner->tuning;
    struct safety_margin *margin = &tuning->margin;
    struct arena *arena = &tuner->plan_arena;

    drop_plan(tuner);
    tuning->profile.settling = tuner->switch_timer.settling;
    if (!learning_describe(&tuning->learning, &tuning->profile, arena, &tuning->pipeline, error))
        return false;
    tuner->call_assumed = isnan(tuner->job->switch_s) && !tuner->switch_timer.calls_s.count;
    tuning->pipeline.switch_s = switch_timer_planned_s(&tuner->switch_timer, tuner->job->switch_s);
    margin->caution.jitter = learning_jitter(&tuning->learning, &tuning->pipeline);
    if (!plan_cautiously(&tuning->pipeline, margin->caution, margin->aim, false, arena,
                         &tuning->plan, error) ||
        !clock_plan_make(&tuning->pipeline, tuning->plan.core_mhz, arena, &tuning->clock_plan,
                         error))
        return false;

    tuning->plan.cost = tuning->clock_plan.cost;
    tuning->clock_plan.directive.id = ++*tuner->job->last_id;
    tuning->phase = PLANNED;
    tuning->plans_made++;
    tuner->unexpected_steps = 0;
    guard_watch_new_plan(&tuner->guard);
    return !tuning->pipeline.cyclic ||
           dither_open(&tuning->dither, &tuning->pipeline, &tuning->plan, tuner->job->slowdown,
                       tuner->job->last_id, arena, error);
}

static bool plan_for_new_profile(struct tuner *tuner, struct error *error)
{
    struct tuning *tuning = tuner->tuning;

    tuning->probe_steps = probing_steps_for(&tuning->learning.baseline);
    tuning->margin =
        safety_margin_for(&tuning->learning, tuning->probe_steps, tuner->job->slowdown);
    tuner->refit_steps = 0;
    return tuner_replan(tuner, error);
}

/* Probing slows a job, so after the second round the pause between rounds keeps doubling. */
static void start_probing(struct tuner *tuner, long index)
{
    struct tuning *tuning = tuner->tuning;

    tuner->stored = NULL;
    tuner->keeps_probes = false;
    tuning->phase = PROBING;
    tuner->probing = probing_start(&tuning->learning, &tuner->switch_timer, tuner->job->slowdown,
                                   tuner->job->last_id);
    tuning->probe_after = index + tuning->probing_pause;
    tuning->probing_pause = tuning->probing_pause ? 2 * tuning->probing_pause : FIRST_PROBING_PAUSE;
}

static bool is_unexpected(const struct tuner *tuner, const struct step *step, double least)
{
    return learning_is_unexpected(&tuner->tuning->learning, &tuner->tuning->clock_plan, step,
                                  least);
}

static bool adopt_stored(struct tuner *tuner, struct error *error)
{
    struct tuning *tuning = tuner->tuning;
    const struct profile *stored = tuner->stored;

    tuner->stored = NULL;
    if (stored != &tuning->profile) {
        if (!profile_copy(stored, &tuner->profile_arena, &tuning->profile, error))
            return false;
        tuner->history->reused_profile = true;
        tuner->switch_timer.settling = stored->settling;
    }
    learning_align(&tuning->learning, &tuning->profile);
    guard_start(&tuner->guard, &tuning->learning.baseline);
    tuner->plan_ordered = 0;
    return plan_for_new_profile(tuner, error);
}

static bool fit_and_plan(struct tuner *tuner, struct error *error)
{
    drop_plan(tuner);
    arena_free(&tuner->profile_arena);
    learning_pool_noise(&tuner->tuning->learning);
    return learning_calibrate(&tuner->tuning->learning, &tuner->profile_arena,
                              &tuner->tuning->profile, tuner->job->warnings, error) &&
           plan_for_new_profile(tuner, error);
}

/* A noisy job is fitted again once its baseline has doubled, unless regions rest on the fit. */
static bool plan_from_probes(struct tuner *tuner, struct error *error)
{
    struct tuning *tuning = tuner->tuning;

    guard_start(&tuner->guard, &tuning->learning.baseline);
    tuner->plan_ordered = 0;
    if (!(tuner->job->dry_run || probing_check_locks(&tuner->probing, error)) ||
        !fit_and_plan(tuner, error))
        return false;
    tuning->probed = tuner->keeps_probes = true;
    tuning->profiles_learnt++;
    tuner->refit_steps =
        tuner->job->by_region ? 0 : 2 * step_stats_steps(&tuning->learning.baseline);
    return true;
}

bool tuner_use_safe_clock(struct tuner *tuner, struct error *error)
{
    struct tuning *tuning = tuner->tuning;

    drop_plan(tuner);
    int *core_mhz = NEW(&tuner->plan_arena, int, tuner->job->graph->count);
    if (!core_mhz)
        return fail_memory(error);

    if (!safe_clock_choose(tuner->job, &tuning->learning, core_mhz)) {
        step_stats_clear(&tuning->learning.baseline);
        return true;
    }
    tuning->clock_plan.directive =
        (struct directive){.id = ++*tuner->job->last_id, .core_mhz = core_mhz};
    tuning->phase = SAFE_CLOCK;
    tuner->plan_ordered = 0;
    step_stats_clear(&tuner->check);
    return true;
}

static void await_steady_steps(struct tuner *tuner, const struct step *step)
{
    step_stats_add(&tuner->check, step);
    if (step_stats_steps(&tuner->check) < NOISY_BASELINE_STEPS)
        return;
    if (!tuner->still_varies && step_stats_variation(&tuner->check) < MOST_VARIATION / 2) {
        tuner->tuning->phase = MEASURING;
        step_stats_clear(&tuner->tuning->learning.baseline);
        ledger_close(&tuner->history->ledger);
    }
    step_stats_clear(&tuner->check);
}

static bool measure(struct tuner *tuner, const struct step *step, struct error *error)
{
    struct learning *learning = &tuner->tuning->learning;
    struct step_stats *baseline = &learning->baseline;
    const struct profile *stored = tuner->stored;

    /* Compilation and autotuning can go on for a while. After a few restarts it counts as noise. */
    if (tuner->restarts < RESTARTS_MAX && learning_is_unsettled(learning, step)) {
        tuner->keeps_probes &= tuner->restarts++ == 0;
        step_stats_clear(baseline);
        ledger_close(&tuner->history->ledger);
    }
    step_stats_add(baseline, step);
    if (!learning_has_baseline(learning, tuner->restarts) || step->index < tuner->baseline_until)
        return true;

    if (!learning_is_steady(learning))
        return step_stats_steps(baseline) < NOISY_BASELINE_STEPS ||
               tuner_use_safe_clock(tuner, error);
    if (stored && learning_confirms(learning, stored))
        return !learning_can_judge_by(baseline, tuner->job->slowdown) || adopt_stored(tuner, error);
    if (tuner->keeps_probes && learning_has_enough(learning))
        return plan_from_probes(tuner, error);
    if (step->index >= tuner->tuning->probe_after)
        start_probing(tuner, step->index);
    return true;
}

static void learn_again(struct tuner *tuner)
{
    tuner->tuning->phase = MEASURING;
    tuner->restarts = 0;
    tuner->keeps_probes = false;
    tuner->history->recalibrations++;
}

void tuner_forget_baseline(struct tuner *tuner)
{
    if (tuner->tuning->phase == PROBING && tuner->probing.probe == PROBES) {
        probing_finish(&tuner->probing);
        tuner->keeps_probes = true;
    }
    ledger_close(&tuner->history->ledger);
    step_stats_clear(&tuner->tuning->learning.baseline);
    tuner->tuning->phase = MEASURING;
}

void tuner_forget_steps(struct tuner *tuner)
{
    if (tuner->tuning->phase == SAFE_CLOCK || tuner->tuning->phase == STOPPED)
        ledger_close(&tuner->history->ledger);
    else
        tuner_forget_baseline(tuner);
    tuner->keeps_probes = false;
}

void tuner_relearn(struct tuner *tuner)
{
    tuner_forget_baseline(tuner);
    learn_again(tuner);
}

static bool finish_probing(struct tuner *tuner, const struct step *closing, struct error *error)
{
    struct learning *learning = &tuner->tuning->learning;

    /* Work that has become quicker during the probes makes low clocks look free. */
    probing_finish(&tuner->probing);
    if (learning_is_quicker(learning, closing, CHANGED)) {
        tuner_relearn(tuner);
        return true;
    }
    if (!learning_has_enough(learning) || !learning_is_steady(learning)) {
        learn_again(tuner);
        tuner->restarts = RESTARTS_MAX;
        return true;
    }
    if (!probing_is_early(&tuner->probing, closing))
        step_stats_add(&learning->baseline, closing);
    return plan_from_probes(tuner, error);
}

/* A stored profile is doubted sooner, since the GPUs or their driver may have changed. */
static bool is_profile_wrong(const struct tuner *tuner, double excess)
{
    if (!tuner->tuning->probed)
        return tuner->plan_mispredicted || excess > FAR_TOO_SLOW / 4;
    return tuner->plan_mispredicted && (tuner->plan_ignored || excess > FAR_TOO_SLOW);
}

static bool finish_check(struct tuner *tuner, long index, struct error *error)
{
    struct tuning *tuning = tuner->tuning;
    struct step_stats fresh = tuner->check, old = tuning->learning.baseline;
    bool changed = step_stats_is_quicker(&fresh, &old, &old, CHANGED) ||
                   step_stats_is_quicker(&old, &fresh, &old, CHANGED);

    learning_renew_baseline(&tuning->learning, &tuner->check);
    if (changed) {
        /* It may be a passing disturbance, so the old profile gets time to fit again. */
        tuner->stored = &tuning->profile;
        if (tuning->probe_after < index + DISTURBANCE_STEPS)
            tuning->probe_after = index + DISTURBANCE_STEPS;
        tuning->first_workload = false;
        tuner_relearn(tuner);
        return true;
    }
    ledger_settle(&tuner->history->ledger);
    tuner->plan_ordered = tuner->refit_steps = 0;
    guard_rebase(&tuner->guard, &fresh);

    struct verdict verdict = guard_verdict(&tuner->guard);
    tuner->history->backoffs += verdict.too_slow;
    tuner->baseline_until = index + verdict.steps_owed - step_stats_steps(&fresh);
    if (is_profile_wrong(tuner, verdict.slowdown - tuner->job->slowdown) &&
        index >= tuning->probe_after) {
        learn_again(tuner);
        return true;
    }
    if (verdict.too_slow)
        safety_margin_back_off(&tuning->margin, verdict.slowdown);
    learning_align(&tuning->learning, &tuning->profile);
    if (!tuner_replan(tuner, error))
        return false;
    /* The profile mispredicts this plan and probing would not help, so expect what is measured. */
    for (int rank = 0; tuner->plan_mispredicted && rank < tuner->job->graph->ranks; rank++)
        tuning->clock_plan.busy_s[rank] = NAN;
    return true;
}

static bool watch(struct tuner *tuner, const struct step *step, struct error *error)
{
    struct step_stats *baseline = &tuner->tuning->learning.baseline;
    bool planned = is_planned(tuner, step);

    for (int rank = 0; planned && rank < tuner->job->graph->ranks; rank++)
        if (isnan(tuner->tuning->clock_plan.busy_s[rank]))
            tuner->tuning->clock_plan.busy_s[rank] = step_busy_s(tuner->job->graph, step, rank);
    tuner->unexpected_steps =
        is_unexpected(tuner, step, UNEXPECTED_WORK) ? tuner->unexpected_steps + 1 : 0;

    /*
     * A single unexpected step is the job's doing, such as a long batch. A second counts for both.
     */
    if (planned && tuner->unexpected_steps == 2)
        guard_see_planned(&tuner->guard, step->span_s);
    bool alarm = tuner->unexpected_steps != 1 &&
                 (planned ? guard_see_planned : guard_see_baseline)(&tuner->guard, step->span_s);
    if (alarm || tuner->unexpected_steps >= step_stats_steps_in(baseline, UNEXPECTED_RUN)) {
        tuner->tuning->phase = CHECKING;
        tuner->plan_mispredicted = planned && tuner->unexpected_steps;
        tuner->plan_ignored = planned && learning_ran_as_found(&tuner->tuning->learning,
                                                               &tuner->tuning->clock_plan, step);
        step_stats_clear(&tuner->check);
        return true;
    }
    if (!planned && !tuner->unexpected_steps && tuner->plan_ordered < 2L * NOISY_BASELINE_STEPS)
        step_stats_add(baseline, step);
    if (step_stats_steps(baseline) == tuner->refit_steps)
        return fit_and_plan(tuner, error);
    if (!planned || tuner->unexpected_steps || tuner->guard.excess > 0)
        return true;
    if (tuner->call_assumed && tuner->switch_timer.calls_s.count >= SWITCH_STEPS)
        return tuner_replan(tuner, error);
    if (tuner->guard.slowdowns.count < STEADY_STEPS)
        return true;
    tuner->tuning->probing_pause /= 2;
    guard_watch_new_plan(&tuner->guard); /* steps so old no longer compare with the baseline */
    return !safety_margin_relax(&tuner->tuning->margin) || tuner_replan(tuner, error);
}

const char *tuner_name_order(const struct tuner *tuner, int order)
{
    if (order == ORDER_BASELINE || order == ORDER_MIXED)
        return order == ORDER_BASELINE ? "baseline" : "other";
    return probing_find(&tuner->probing, order) >= 0 ? "probe" : "plan";
}

static enum step_kind kind_of(const struct tuner *tuner, const struct step *step)
{
    if (step->order == ORDER_BASELINE)
        return BASELINE_STEP;
    if (probing_find(&tuner->probing, step->order) >= 0)
        return PROBE_STEP;
    return is_planned(tuner, step) ? PLANNED_STEP : OTHER_STEP;
}

static void record_in_ledger(struct tuner *tuner, const struct step *step, enum step_kind kind)
{
    struct history *history = tuner->history;
    bool doubtful = tuner->tuning->phase == CHECKING ||
                    (tuner->tuning->phase == PLANNED && tuner->unexpected_steps);

    /* After trouble, a GPU whose clock was ever changed cannot be trusted to be as found. */
    if (tuner->tuning->phase == STOPPED && *tuner->job->last_id)
        return;
    ledger_add(&history->ledger, kind, doubtful, step);
    if (is_planned(tuner, step) && !history->first_planned_step)
        history->first_planned_step = step->index;
}

static bool take_probe(struct tuner *tuner, const struct step *step, struct error *error)
{
    if (probing_is_closed_by(&tuner->probing, step))
        return finish_probing(tuner, step, error);
    if (!probing_is_early(&tuner->probing, step))
        probing_add(&tuner->probing, step);
    return true;
}

/* If a step that was ordered before the check is as predicted, those before it were stalls. */
static void see_late_step(struct tuner *tuner, const struct step *step)
{
    if (tuner->plan_mispredicted && !is_unexpected(tuner, step, UNEXPECTED_WORK / 2))
        tuner_skip_capped(tuner, step->index);
    else if (tuner->plan_mispredicted || !is_unexpected(tuner, step, UNEXPECTED_WORK))
        guard_see_planned(&tuner->guard, step->span_s);
}

static bool learn_from(struct tuner *tuner, const struct step *step, struct error *error)
{
    struct tuning *tuning = tuner->tuning;
    bool baseline = step->order == ORDER_BASELINE, planned = is_planned(tuner, step);

    if (baseline && tuning->phase != PLANNED)
        guard_see_baseline(&tuner->guard, step->span_s);

    switch (tuning->phase) {
    case MEASURING:
        return !baseline || measure(tuner, step, error);
    case PROBING:
        return take_probe(tuner, step, error);
    case PLANNED:
        if (tuning_find_plan(tuning, step->order) == &tuning->dither.clock_plan &&
            !tuner->unexpected_steps)
            tally_add(&tuning->dither.extra, guard_extra(&tuner->guard, step->span_s));
        return !(baseline || planned) || watch(tuner, step, error);
    case CHECKING:
        if (planned)
            see_late_step(tuner, step);
        if (!baseline)
            return true;
        step_stats_add(&tuner->check, step);
        return !learning_can_judge_by(&tuner->check, tuner->job->slowdown) ||
               finish_check(tuner, step->index, error);
    case SAFE_CLOCK:
        if (planned)
            await_steady_steps(tuner, step);
        break;
    case STOPPED:
        break;
    }
    return true;
}

/* The clock that a step's first operation was ordered to run at, over the baseline's. */
static double opening_share(const struct tuner *tuner, const struct step *step)
{
    const struct clock_plan *plan = tuning_find_plan(tuner->tuning, step->order);
    int mhz =
        plan ? plan->directive.core_mhz[0] : probing_opening_mhz(&tuner->probing, step->order);

    return mhz ? (double)mhz / learning_baseline_mhz(&tuner->tuning->learning, 0) : 1;
}

bool tuner_observe(struct tuner *tuner, const struct step *reported, struct error *error)
{
    const struct step trusted = probing_drop_blurred(&tuner->probing, *reported), *step = &trusted;
    bool ok = true, regular = outlier_filter_passes(&tuner->outlier_filter, tuner->job->graph, step,
                                                    opening_share(tuner, step), tuner->scratch_s);

    switch_timer_add(&tuner->switch_timer, step);
    regular = regular && !learning_excuses(&tuner->tuning->learning, &tuner->check, step);
    if (tuner->tuning->phase == PROBING && probing_is_early(&tuner->probing, step)) {
        if (regular)
            record_in_ledger(tuner, step, PROBE_STEP);
        ok = probing_keep_early(&tuner->probing, step, regular, error) &&
             (!regular || take_probe(tuner, step, error));
    } else if (!regular) {
        tuner->history->ledger.current.interrupted +=
            tuning_find_plan(tuner->tuning, step->order) != NULL;
    } else if (switch_timer_is_mixed(&tuner->switch_timer, leftover_s(tuner))) {
        record_in_ledger(tuner, step, is_planned(tuner, step) ? PLANNED_STEP : OTHER_STEP);
    } else {
        ok = learn_from(tuner, step, error);
        record_in_ledger(tuner, step, kind_of(tuner, step));
    }
    if (!ok) {
        drop_plan(tuner);
        tuner_stop(tuner);
    }
    return ok;
}

/* Whatever had begun to look wrong had the same cause as the skipped step. */
void tuner_skip(struct tuner *tuner, long step)
{
    if (!tuning_has_plan(tuner->tuning))
        return;
    if (!tuner->history->first_planned_step)
        tuner->history->first_planned_step = step;
    tuner->tuning->phase = PLANNED;
    tuner->unexpected_steps = 0;
    tuner->history->ledger.doubtful = (struct account){0};
}

/* Steps can slow just before the cap is reported, so the guard also drops its recent steps. */
void tuner_skip_capped(struct tuner *tuner, long step)
{
    if (tuning_has_plan(tuner->tuning) &&
        (tuner->unexpected_steps || tuner->tuning->phase == CHECKING))
        guard_watch_new_plan(&tuner->guard);
    tuner_skip(tuner, step);
}

void tuner_count_as_probe(struct tuner *tuner, struct cost step)
{
    step_tally_add(&tuner->history->ledger.current.probing, step.time_s, step.energy_j);
}

struct directive tuner_direct(struct tuner *tuner, long step, bool may_dither)
{
    struct tuning *tuning = tuner->tuning;
    static const struct directive baseline = {.id = ORDER_BASELINE};

    if (tuning->phase == PROBING) {
        struct directive directive = probing_direct(&tuner->probing, step);

        tuner->history->probes += tuner->probing.ordered == 1;
        return directive;
    }
    if ((tuning->phase != PLANNED && tuning->phase != SAFE_CLOCK) || step < tuner->baseline_until)
        return baseline;

    /* GPUs drift as they warm, so the baseline is measured again from time to time. */
    const struct step_stats *stats = &tuning->learning.baseline;
    long spot_check = step_stats_steps_in(stats, SPOT_CHECK) +
                      step_stats_steps_in(stats, (struct step_stats_length){0, leftover_s(tuner)});
    double margin = tuning->margin.throttling;
    int every = tuning_spot_check_every(tuning, tuner->job);
    long ordered = tuner->plan_ordered++;
    bool early = ordered < NOISY_BASELINE_STEPS;
    bool sharpens = tuning->phase == PLANNED ? guard_wants_baseline(&tuner->guard, early)
                                             : early && job_can_balance(tuner->job);
    if ((ordered / spot_check + 1) % (sharpens ? SHARPEN_EVERY : every) == 0)
        return baseline;

    /* Those steps are not slowed at all, so the others may use their part of the slowdown. */
    double unused =
        guard_unused(&tuner->guard) + tuner->guard.slowdowns.mean / (every - 1) - margin;
    if (may_dither && dither_is_due(&tuning->dither, unused, step_stats_steps_in(stats, TURN)))
        return tuning->dither.clock_plan.directive;
    return tuning->clock_plan.directive;
}
