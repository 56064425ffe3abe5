/*
 *   MEASURING -> PROBING -> PLANNED <-> CHECKING
 *       |  ^                   ^           |
 *       |  +-------------------|-----------+  the workload changed, or the profile is wrong
 *       +----------------------+              a stored profile fits
 *
 * Whatever looks wrong under a plan, the first response is a check: a few steps at baseline. That
 * is always safe, and it tells a job that has become slower from a plan that makes it so. Two
 * baseline steps also follow the probes, to show that the work has not become quicker meanwhile.
 *
 * Steps that vary too much for any of this run at a SAFE_CLOCK until they settle. That is a single
 * clock, chosen so that even compute-bound work stays within the allowed slowdown.
 */
#include "policy/energy/tuner.h"

#include <math.h>

static const struct step_stats_length BASELINE = {6, 3}, CONFIRMATION = {4, 1.5},
                                      SPOT_CHECK = {1, 1.5};

enum {
    NOISY_BASELINE_STEPS = 24,
    RESTARTS_MAX = 3,
    CLOSING_STEPS = 2,     /* at baseline, after the probes */
    SPOT_CHECK_EVERY = 97, /* primes, so as not to coincide with a job's own periods */
    SPOT_CHECK_OFTEN = 23,
    UNEXPECTED_STEPS_MAX = 2,
    DISTURBANCE_STEPS = 12,
    SWITCH_STEPS = 3, /* whose changes tell how long one takes */
    FIRST_PROBING_PAUSE = 300,
    STEADY_STEPS = 300,
};

#define MOST_VARIATION 0.04 /* of working time, from step to step */
#define SAFE_SHARE 0.9      /* of the allowed slowdown, where balancing takes the rest */
#define UNSETTLED 0.05      /* a change in working time during the first baseline */
#define UNEXPECTED 0.03     /* a rank's working time, off what was expected */
#define CHANGED 0.02        /* the same, between one baseline and the next */
#define FAR_TOO_SLOW 0.02   /* beyond what is allowed: too much for a wider margin to fix */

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
    for (int stage = 0; stage < priced->stages; stage++)
        for (int pass = 0; pass < PASS_COUNT; pass++)
            for (int i = 0; i < priced->curves[stage][pass].count; i++)
                tuner->tuning->profile.curves[stage][pass].points[i] =
                    priced->curves[stage][pass].points[i];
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

/* A noisy job is measured for longer, until its mean is sharp enough to guard the slowdown by. */
static bool is_measured(const struct tuner *tuner, const struct step_stats *stats,
                        struct step_stats_length length)
{
    double steps = (double)step_stats_steps(stats);
    double error = tally_deviation(&stats->span_s) / sqrt(steps) / step_stats_step_s(stats);

    return step_stats_steps(stats) >= step_stats_steps_in(stats, length) &&
           (error <= tuner->job->slowdown / 3 || steps >= NOISY_BASELINE_STEPS);
}

static void drop_plan(struct tuner *tuner)
{
    arena_free(&tuner->plan_arena);
    tuner->tuning->plan.core_mhz = NULL;
    tuner->tuning->pipeline.lead_s = NULL;
    tuner->tuning->clock_plan = (struct clock_plan){0};
    tuner->tuning->dither = (struct dither){0};
}

bool tuner_replan(struct tuner *tuner, struct error *error)
{
    struct tuning *tuning = tuner->tuning;
    struct safety_margin *margin = &tuning->margin;
    struct arena *arena = &tuner->plan_arena;

    drop_plan(tuner);
    double *lead_s = NEW(arena, double, tuner->job->graph->ranks);
    if (!lead_s)
        return fail_memory(error);
    for (int rank = 0; rank < tuner->job->graph->ranks; rank++)
        lead_s[rank] = tuning->learning.baseline.ranks[rank].lead_s.mean;

    tuning->profile.settling = tuner->switch_timer.settling;
    tuner->call_assumed = isnan(tuner->job->switch_s) && !tuner->switch_timer.calls_s.count;
    tuning->pipeline = (struct pipeline){
        .graph = tuner->job->graph,
        .profile = &tuning->profile,
        .switch_s = switch_timer_planned_s(&tuner->switch_timer, tuner->job->switch_s),
        .cyclic = graph_is_loop(tuner->job->graph),
        .lead_s = lead_s,
    };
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

static bool make_first_plan(struct tuner *tuner, struct error *error)
{
    struct tuning *tuning = tuner->tuning;
    const struct step_stats *baseline = &tuning->learning.baseline;

    tuning->probe_steps = probing_steps_for(baseline);
    tuning->margin =
        safety_margin_for(&tuning->learning, tuning->probe_steps, tuner->job->slowdown);
    tuner->plan_ordered = 0;
    guard_rebase(&tuner->guard, step_stats_steps(baseline), step_stats_step_s(baseline));
    return tuner_replan(tuner, error);
}

/* Probing slows a job, so after the second round the pause between rounds keeps doubling. */
static void start_probing(struct tuner *tuner, long index)
{
    struct tuning *tuning = tuner->tuning;

    tuner->stored = NULL;
    tuning->phase = PROBING;
    switch_timer_clear(&tuner->switch_timer);
    tuner->probing = probing_start(&tuning->learning, tuner->job->last_id);
    tuning->probe_steps = tuner->probing.steps;
    step_stats_clear(&tuner->check);
    tuning->probe_after = index + tuning->probing_pause;
    tuning->probing_pause = tuning->probing_pause ? 2 * tuning->probing_pause : FIRST_PROBING_PAUSE;
}

/* Whether any rank worked for longer or shorter than expected under this step's order. */
static bool is_unexpected(const struct tuner *tuner, const struct step *step, double least)
{
    const struct step_stats *baseline = &tuner->tuning->learning.baseline;

    for (int rank = 0; rank < tuner->job->graph->ranks; rank++) {
        double expected_s = step->order == ORDER_BASELINE ? baseline->ranks[rank].busy_s.mean
                                                          : tuner->tuning->clock_plan.busy_s[rank];
        if (fabs(step_busy_s(tuner->job->graph, step, rank) / expected_s - 1) >
            step_stats_tolerance(baseline, rank, least))
            return true;
    }
    return false;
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
    return make_first_plan(tuner, error);
}

static bool use_safe_clock(struct tuner *tuner, struct error *error)
{
    struct tuning *tuning = tuner->tuning;

    drop_plan(tuner);
    int *core_mhz = NEW(&tuner->plan_arena, int, tuner->job->graph->count);
    if (!core_mhz)
        return fail_memory(error);

    if (job_can_balance(tuner->job)) {
        learning_choose_safe(&tuning->learning, SAFE_SHARE * tuner->job->slowdown, core_mhz);
        warn(tuner->job->warnings,
             "the steps vary too much for their sizes to explain, or their sizes cannot be seen, "
             "so a rank is slowed only once its forward pass has shown it to be light");
    } else if (learning_choose_safe(&tuning->learning, tuner->job->slowdown, core_mhz)) {
        warn(tuner->job->warnings,
             "the steps vary too much to plan for, so until they settle they run at "
             "one clock that cannot slow them by more than is allowed");
    } else {
        warn(tuner->job->warnings,
             "the steps vary too much to plan for, so they are only measured "
             "until they settle (with --slowdown 2%% or more they would save)");
        step_stats_clear(&tuning->learning.baseline);
        return true;
    }
    tuning->clock_plan.directive =
        (struct directive){.id = ++*tuner->job->last_id, .core_mhz = core_mhz};
    tuning->phase = SAFE_CLOCK;
    step_stats_clear(&tuner->check);
    return true;
}

static void await_steady_steps(struct tuner *tuner, const struct step *step)
{
    step_stats_add(&tuner->check, step);
    if (step_stats_steps(&tuner->check) < NOISY_BASELINE_STEPS)
        return;
    if (step_stats_variation(&tuner->check) < MOST_VARIATION / 2) {
        tuner->tuning->phase = MEASURING;
        step_stats_clear(&tuner->tuning->learning.baseline);
        ledger_close(&tuner->history->ledger);
    }
    step_stats_clear(&tuner->check);
}

static bool measure(struct tuner *tuner, const struct step *step, struct error *error)
{
    struct step_stats *baseline = &tuner->tuning->learning.baseline;
    const struct profile *stored = tuner->stored;

    /* Compilation and autotuning can go on for a while. After a few restarts it counts as noise. */
    if (step_stats_steps(baseline) && tuner->restarts < RESTARTS_MAX &&
        is_unexpected(tuner, step, UNSETTLED)) {
        tuner->restarts++;
        step_stats_clear(baseline);
        ledger_close(&tuner->history->ledger);
    }
    step_stats_add(baseline, step);
    if (!is_measured(tuner, baseline, stored ? CONFIRMATION : BASELINE) ||
        step->index < tuner->baseline_until)
        return true;

    if (step_stats_variation(baseline) > MOST_VARIATION)
        return use_safe_clock(tuner, error);
    if (stored && learning_confirms(&tuner->tuning->learning, stored))
        return adopt_stored(tuner, error);
    if (step->index >= tuner->tuning->probe_after)
        start_probing(tuner, step->index);
    return true;
}

static void learn_again(struct tuner *tuner)
{
    tuner->tuning->phase = MEASURING;
    tuner->restarts = 0;
    tuner->history->recalibrations++;
}

void tuner_forget_baseline(struct tuner *tuner)
{
    ledger_close(&tuner->history->ledger);
    if (tuner->tuning->phase == SAFE_CLOCK || tuner->tuning->phase == STOPPED)
        return;
    step_stats_clear(&tuner->tuning->learning.baseline);
    tuner->tuning->phase = MEASURING;
}

void tuner_relearn(struct tuner *tuner)
{
    tuner_forget_baseline(tuner);
    learn_again(tuner);
}

static bool finish_probing(struct tuner *tuner, struct error *error)
{
    struct tuning *tuning = tuner->tuning;
    const struct step_stats *baseline = &tuning->learning.baseline;

    /* Work that has become quicker during the probes makes low clocks look free. */
    if (step_stats_is_quicker(&tuner->check, baseline, baseline, CHANGED)) {
        tuner_relearn(tuner);
        return true;
    }
    probing_take_early(&tuning->learning, &tuner->switch_timer, &tuner->guard);
    if (!learning_has_enough(&tuning->learning)) {
        learn_again(tuner);
        return true;
    }
    if (!tuner->job->dry_run &&
        !probing_check_locks(&tuning->learning, switch_timer_measured_s(&tuner->switch_timer),
                             error))
        return false;
    drop_plan(tuner);
    arena_free(&tuner->profile_arena);
    if (!learning_calibrate(&tuning->learning, &tuner->profile_arena, &tuning->profile,
                            tuner->job->warnings, error))
        return false;
    tuning->probed = true;
    tuning->profiles_learnt++;
    return make_first_plan(tuner, error);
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

    tuner->check = old;
    tuning->learning.baseline = fresh;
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
    tuner->plan_ordered = 0;
    guard_rebase(&tuner->guard, step_stats_steps(&fresh), step_stats_step_s(&fresh));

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

/* Whether a rank that the plan should have slowed ran at the clock of its baseline. */
static bool ran_as_found(const struct tuner *tuner, const struct step *step)
{
    const struct rank_tally *found = tuner->tuning->learning.baseline.ranks;

    for (int rank = 0; rank < tuner->job->graph->ranks; rank++)
        if (tuner->tuning->clock_plan.busy_s[rank] > (1 + UNEXPECTED) * found[rank].busy_s.mean &&
            step->ranks[rank].core_mhz > (1 - UNEXPECTED / 3) * found[rank].core_mhz.mean)
            return true;
    return false;
}

static bool watch(struct tuner *tuner, const struct step *step, struct error *error)
{
    bool planned = is_planned(tuner, step);

    for (int rank = 0; planned && rank < tuner->job->graph->ranks; rank++)
        if (isnan(tuner->tuning->clock_plan.busy_s[rank]))
            tuner->tuning->clock_plan.busy_s[rank] = step_busy_s(tuner->job->graph, step, rank);
    tuner->unexpected_steps =
        is_unexpected(tuner, step, UNEXPECTED) ? tuner->unexpected_steps + 1 : 0;

    /* A single unexpected step is caused by the job, such as by a long batch. */
    bool alarm = tuner->unexpected_steps != 1 &&
                 (planned ? guard_see_planned : guard_see_baseline)(&tuner->guard, step->span_s);
    if (alarm || tuner->unexpected_steps >= UNEXPECTED_STEPS_MAX) {
        tuner->tuning->phase = CHECKING;
        tuner->plan_mispredicted = planned && tuner->unexpected_steps;
        tuner->plan_ignored = planned && ran_as_found(tuner, step);
        step_stats_clear(&tuner->check);
        return true;
    }
    if (!planned || tuner->unexpected_steps || tuner->guard.excess > 0)
        return true;
    if (tuner->call_assumed && tuner->switch_timer.calls_s.count >= SWITCH_STEPS)
        return tuner_replan(tuner, error);
    if (tuner->guard.slowdowns.count % STEADY_STEPS)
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
    int probe = probing_find(&tuner->probing, step->order);
    bool closing = probing_is_ordered(&tuner->probing) && step->index > tuner->probing.last_step;

    if (probe >= 0)
        step_stats_add(&tuner->tuning->learning.probes[probe], step);
    else if (step->order == ORDER_BASELINE)
        step_stats_add(closing ? &tuner->check : &tuner->tuning->learning.baseline, step);
    return !step_stats_steps(&tuner->check) ||
           step->index < tuner->probing.last_step + CLOSING_STEPS || finish_probing(tuner, error);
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
            guard_see_planned(&tuner->guard, step->span_s);
        if (!baseline)
            return true;
        step_stats_add(&tuner->check, step);
        return !is_measured(tuner, &tuner->check, CONFIRMATION) ||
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
    int probe = probing_find(&tuner->probing, step->order);
    const struct clock_plan *clock_plan = tuning_find_plan(tuner->tuning, step->order);
    int mhz = probe >= 0   ? tuner->tuning->learning.probe_mhz[probe][0]
              : clock_plan ? clock_plan->directive.core_mhz[0]
                           : 0;

    return mhz ? (double)mhz / learning_baseline_mhz(&tuner->tuning->learning, 0) : 1;
}

bool tuner_observe(struct tuner *tuner, const struct step *step, struct error *error)
{
    bool ok = true, regular = outlier_filter_passes(&tuner->outlier_filter, tuner->job->graph, step,
                                                    opening_share(tuner, step), tuner->scratch_s);

    switch_timer_add(&tuner->switch_timer, step);
    if (tuner->tuning->phase == PROBING &&
        probing_is_early(&tuner->probing, &tuner->switch_timer, step)) {
        ok = probing_keep_early(&tuner->probing, &tuner->tuning->learning, &tuner->switch_timer,
                                (struct early_step){.step = *step, .regular = regular}, error);
        if (regular)
            record_in_ledger(tuner, step, PROBE_STEP);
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

    if (tuning->phase == PROBING && !probing_is_ordered(&tuner->probing)) {
        tuner->history->probes += tuner->probing.ordered % tuner->probing.steps == 0;
        return probing_direct(&tuner->probing, &tuning->learning, step);
    }
    if ((tuning->phase != PLANNED && tuning->phase != SAFE_CLOCK) || step < tuner->baseline_until)
        return baseline;

    /* GPUs drift as they warm, so the baseline is measured again from time to time. */
    const struct step_stats *stats = &tuning->learning.baseline;
    long spot_check = step_stats_steps_in(stats, SPOT_CHECK) +
                      step_stats_steps_in(stats, (struct step_stats_length){0, leftover_s(tuner)});
    double margin = tuning->margin.throttling;
    int every = margin > 0 || tuning->phase == SAFE_CLOCK ? SPOT_CHECK_OFTEN : SPOT_CHECK_EVERY;
    if (tuner->plan_ordered++ / spot_check % every == every - 1)
        return baseline;

    /* Those steps are not slowed at all, so the others may use their part of the slowdown. */
    double unused =
        guard_unused(&tuner->guard) + tuner->guard.slowdowns.mean / (every - 1) - margin;
    return (may_dither && dither_is_due(&tuning->dither, unused) ? tuning->dither.clock_plan
                                                                 : tuning->clock_plan)
        .directive;
}
