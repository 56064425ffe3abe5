/*
 *   MEASURING -> PROBING -> PLANNED <-> CHECKING
 *       |  ^                   ^           |
 *       |  +-------------------|-----------+  the workload changed, or the profile is wrong
 *       +----------------------+              a stored profile fits
 *
 * Whatever looks wrong under a plan, the first response is a check: a few steps at baseline. That
 * is always safe, and it tells a job that has become slower from a plan that makes it so.
 *
 * Steps that vary too much for any of this are BOUNDED until they settle: they run at a clock so
 * near the baseline's that it needs neither a profile nor a guard.
 */
#include "policy/energy/tuner.h"

#include <math.h>

static const struct step_stats_length BASELINE = {6, 3}, CONFIRMATION = {4, 1.5},
                                      SPOT_CHECK = {1, 1.5};

enum {
    NOISY_BASELINE_STEPS = 24,
    RESTARTS_MAX = 3,
    CLOSING_STEPS = 2,     /* at baseline, after the probes */
    SPOT_CHECK_EVERY = 97, /* primes, so as not to fall in with a job's own rhythm */
    SPOT_CHECK_OFTEN = 23,
    ODD_STEPS_MAX = 2,
    DISTURBANCE_STEPS = 12,
    SWITCH_STEPS = 3, /* whose changes tell how long one takes */
    FIRST_PROBING_PAUSE = 300,
    CALM_STEPS = 300,
};

#define LEAST_SLOWDOWN 0.0005 /* with noise, no plan at all is slower by exactly nothing */
#define MOST_VARIATION 0.04   /* of working time, from step to step */
#define BELIED 1.6            /* times a call: more than three takes of it would show by chance */
#define SKEWED 2              /* times the median call: a mean that some stalled call has spoilt */
#define UNSETTLED 0.05        /* a change in working time during the first baseline */
#define ODD 0.03              /* a rank's working time, off what was expected */
#define CHANGED 0.02          /* the same, between one baseline and the next */
#define FAR_TOO_SLOW 0.02     /* beyond what is allowed: more than caution can mend */

bool tuner_open(struct tuner *tuner, const struct graph *graph, struct tuner_options options,
                struct history *history, struct warnings *warnings, struct error *error)
{
    *tuner = (struct tuner){
        .graph = graph,
        .options = options,
        .history = history,
        .warnings = warnings,
        .legacy = options.legacy,
        .first_workload = true,
    };
    tuner->guard.allowed = tuner->options.slowdown = greater(options.slowdown, LEAST_SLOWDOWN);
    tuner->scratch_s = NEW(&tuner->arena, double, graph->count);
    return step_stats_create(graph, &tuner->arena, &tuner->check, error) &&
           learning_create(graph, options.offered, &tuner->arena, &tuner->learning, error);
}

void tuner_close(struct tuner *tuner)
{
    arena_free(&tuner->arena);
    arena_free(&tuner->profile_arena);
    arena_free(&tuner->plan_arena);
}

void tuner_stand_aside(struct tuner *tuner)
{
    tuner->phase = STANDING_ASIDE;
}

const struct clock_plan *tuner_find_clock_plan(const struct tuner *tuner, int order)
{
    if (order == ORDER_BASELINE)
        return NULL;
    if (order == tuner->clock_plan.directive.id)
        return &tuner->clock_plan;
    return order == tuner->trim.clock_plan.directive.id ? &tuner->trim.clock_plan : NULL;
}

static bool is_planned(const struct tuner *tuner, const struct step *step)
{
    return tuner_find_clock_plan(tuner, step->order) == &tuner->clock_plan;
}

/* A noisy job is measured for longer, until its mean is sharp enough to guard the slowdown by. */
static bool is_measured(const struct tuner *tuner, const struct step_stats *step_stats,
                        struct step_stats_length length)
{
    double steps = (double)step_stats_steps(step_stats);
    double error =
        tally_deviation(&step_stats->span_s) / sqrt(steps) / step_stats_step_s(step_stats);

    return step_stats_steps(step_stats) >= step_stats_steps_in(step_stats, length) &&
           (error <= tuner->options.slowdown / 3 || steps >= NOISY_BASELINE_STEPS);
}

static void drop_plan(struct tuner *tuner)
{
    arena_free(&tuner->plan_arena);
    tuner->plan.core_mhz = NULL;
    tuner->clock_plan = (struct clock_plan){0};
    tuner->trim = (struct trim){0};
}

/* NAN before any change has been made. Calls are many, and so count unless kernels belie them. */
static double find_switch_s(const struct tuner *tuner)
{
    double mean_s = tally_mean(&tuner->switch_s);
    double median_s = window_median(&tuner->recent_switch_s, WINDOW_SIZE);
    double call_s = mean_s > SKEWED * median_s ? median_s : mean_s;

    if (!isnan(tuner->options.switch_s))
        return tuner->options.switch_s;
    return tuner->seen_switch_s > BELIED * call_s ? tuner->seen_switch_s : call_s;
}

bool tuner_replan(struct tuner *tuner, struct error *error)
{
    double switch_s = find_switch_s(tuner);
    struct safety_margin *safety_margin = &tuner->safety_margin;
    struct arena *arena = &tuner->plan_arena;

    drop_plan(tuner);
    tuner->switch_assumed = isnan(switch_s);
    tuner->pipeline = (struct pipeline){
        .graph = tuner->graph,
        .profile = &tuner->profile,
        .switch_s = tuner->switch_assumed ? ASSUMED_SWITCH_S : switch_s,
        .cyclic = graph_is_loop(tuner->graph),
    };
    safety_margin->caution.jitter =
        (struct luck){step_stats_jitter(&tuner->learning.baseline), SWITCH_JITTER};
    if (!plan_cautiously(&tuner->pipeline, safety_margin->caution, safety_margin->aim, false, arena,
                         &tuner->plan, error) ||
        !clock_plan_lay(&tuner->pipeline, tuner->plan.core_mhz, arena, &tuner->clock_plan, error))
        return false;

    tuner->plan.cost = tuner->clock_plan.cost;
    tuner->clock_plan.directive.id = ++tuner->legacy.last_order;
    tuner->phase = PLANNED;
    tuner->plans_made++;
    tuner->odd_steps = 0;
    guard_watch_new_plan(&tuner->guard);
    return !tuner->pipeline.cyclic ||
           trim_lay(&tuner->trim, &tuner->pipeline, &tuner->plan, tuner->options.slowdown,
                    &tuner->legacy.last_order, arena, error);
}

static bool make_first_plan(struct tuner *tuner, struct error *error)
{
    const struct step_stats *baseline = &tuner->learning.baseline;

    tuner->probe_steps = probing_steps_for(baseline);
    tuner->safety_margin =
        safety_margin_for(&tuner->learning, tuner->probe_steps, tuner->options.slowdown);
    tuner->plan_ordered = 0;
    guard_rebase(&tuner->guard, step_stats_steps(baseline), step_stats_step_s(baseline));
    return tuner_replan(tuner, error);
}

/* Probing slows a job. It is done again once at will, and after that ever more rarely. */
static void start_probing(struct tuner *tuner, long index)
{
    struct legacy *legacy = &tuner->legacy;

    tuner->options.stored = NULL;
    tuner->phase = PROBING;
    tuner->probing = probing_start(&tuner->learning, &legacy->last_order);
    tuner->probe_steps = tuner->probing.steps;
    step_stats_clear(&tuner->check);
    legacy->probe_after = index + legacy->probing_pause;
    legacy->probing_pause = legacy->probing_pause ? 2 * legacy->probing_pause : FIRST_PROBING_PAUSE;
}

/* Whether any rank worked for longer or shorter than it should have under this step's order. */
static bool is_odd(const struct tuner *tuner, const struct step *step, double least)
{
    const struct step_stats *baseline = &tuner->learning.baseline;

    for (int rank = 0; rank < tuner->graph->ranks; rank++) {
        double expected_s = step->order == ORDER_BASELINE ? baseline->ranks[rank].busy_s.mean
                                                          : tuner->clock_plan.busy_s[rank];
        if (fabs(step_busy_s(tuner->graph, step, rank) / expected_s - 1) >
            step_stats_tolerance(baseline, rank, least))
            return true;
    }
    return false;
}

static bool adopt_stored(struct tuner *tuner, struct error *error)
{
    const struct profile *stored = tuner->options.stored;

    tuner->options.stored = NULL;
    if (stored != &tuner->profile) {
        if (!profile_copy(stored, &tuner->profile_arena, &tuner->profile, error))
            return false;
        tuner->history->reused_profile = true;
    }
    learning_align(&tuner->learning, &tuner->profile);
    return make_first_plan(tuner, error);
}

static bool bound(struct tuner *tuner, struct error *error)
{
    drop_plan(tuner);
    int *core_mhz = NEW(&tuner->plan_arena, int, tuner->graph->count);
    if (!core_mhz)
        return fail_memory(error);

    if (!learning_choose_safe(&tuner->learning, tuner->options.slowdown, core_mhz)) {
        warn(tuner->warnings, "the steps vary too much to plan for, so they are only measured "
                              "until they settle (with --slowdown 2%% or more they would save)");
        step_stats_clear(&tuner->learning.baseline);
        return true;
    }
    warn(tuner->warnings, "the steps vary too much to plan for, so until they settle they run at "
                          "one clock that cannot slow them by more than is allowed");
    tuner->clock_plan.directive = (struct directive){++tuner->legacy.last_order, core_mhz, NULL};
    tuner->phase = BOUNDED;
    step_stats_clear(&tuner->check);
    return true;
}

static void await_calm(struct tuner *tuner, const struct step *step)
{
    step_stats_add(&tuner->check, step);
    if (step_stats_steps(&tuner->check) < NOISY_BASELINE_STEPS)
        return;
    if (step_stats_variation(&tuner->check) < MOST_VARIATION / 2) {
        tuner->phase = MEASURING;
        step_stats_clear(&tuner->learning.baseline);
        ledger_close(&tuner->history->ledger);
    }
    step_stats_clear(&tuner->check);
}

static bool measure(struct tuner *tuner, const struct step *step, struct error *error)
{
    struct step_stats *baseline = &tuner->learning.baseline;
    const struct profile *stored = tuner->options.stored;

    /* Compilation and autotuning can go on for a while. After a few restarts it counts as noise. */
    if (step_stats_steps(baseline) && tuner->restarts < RESTARTS_MAX &&
        is_odd(tuner, step, UNSETTLED)) {
        tuner->restarts++;
        step_stats_clear(baseline);
        ledger_close(&tuner->history->ledger);
    }
    step_stats_add(baseline, step);
    if (!is_measured(tuner, baseline, stored ? CONFIRMATION : BASELINE) ||
        step->index < tuner->rest_until)
        return true;

    if (step_stats_variation(baseline) > MOST_VARIATION)
        return bound(tuner, error);
    if (stored && learning_confirms(&tuner->learning, stored))
        return adopt_stored(tuner, error);
    if (step->index >= tuner->legacy.probe_after)
        start_probing(tuner, step->index);
    return true;
}

static void learn_again(struct tuner *tuner)
{
    tuner->phase = MEASURING;
    tuner->restarts = 0;
    tuner->history->recalibrations++;
}

void tuner_forget_baseline(struct tuner *tuner)
{
    step_stats_clear(&tuner->learning.baseline);
    ledger_close(&tuner->history->ledger);
    tuner->phase = MEASURING;
}

void tuner_start_again(struct tuner *tuner)
{
    tuner_forget_baseline(tuner);
    learn_again(tuner);
}

static bool finish_probing(struct tuner *tuner, struct error *error)
{
    const struct step_stats *baseline = &tuner->learning.baseline;

    /* Work that has become quicker during the probes makes low clocks look free. */
    if (step_stats_is_quicker(&tuner->check, baseline, baseline, CHANGED)) {
        tuner_start_again(tuner);
        return true;
    }
    if (!learning_has_enough(&tuner->learning)) {
        learn_again(tuner);
        return true;
    }
    drop_plan(tuner);
    arena_free(&tuner->profile_arena);
    if (!learning_calibrate(&tuner->learning, &tuner->profile_arena, &tuner->profile,
                            tuner->warnings, error))
        return false;
    tuner->probed = true;
    tuner->profiles_learnt++;
    return make_first_plan(tuner, error);
}

static bool finish_check(struct tuner *tuner, long index, struct error *error)
{
    struct step_stats fresh = tuner->check, old = tuner->learning.baseline;
    bool changed = step_stats_is_quicker(&fresh, &old, &old, CHANGED) ||
                   step_stats_is_quicker(&old, &fresh, &old, CHANGED);

    tuner->check = old;
    tuner->learning.baseline = fresh;
    if (changed) {
        /* It may be a passing disturbance, so the old profile gets time to fit again. */
        tuner->options.stored = &tuner->profile;
        if (tuner->legacy.probe_after < index + DISTURBANCE_STEPS)
            tuner->legacy.probe_after = index + DISTURBANCE_STEPS;
        tuner->first_workload = false;
        tuner_start_again(tuner);
        return true;
    }
    ledger_settle(&tuner->history->ledger);
    tuner->plan_ordered = 0;
    guard_rebase(&tuner->guard, step_stats_steps(&fresh), step_stats_step_s(&fresh));

    struct verdict verdict = guard_verdict(&tuner->guard);
    tuner->history->backoffs += verdict.too_slow;
    tuner->rest_until = index + verdict.steps_owed - step_stats_steps(&fresh);
    bool wrong = !tuner->probed || verdict.slowdown > tuner->options.slowdown + FAR_TOO_SLOW;
    if (tuner->plan_was_odd && wrong && index >= tuner->legacy.probe_after) {
        learn_again(tuner);
        return true;
    }
    if (verdict.too_slow)
        safety_margin_back_off(&tuner->safety_margin, verdict.slowdown);
    learning_align(&tuner->learning, &tuner->profile);
    if (!tuner_replan(tuner, error))
        return false;
    /* The profile misjudges this plan's steps, but probing again is no cure: expect what comes. */
    for (int rank = 0; tuner->plan_was_odd && rank < tuner->graph->ranks; rank++)
        tuner->clock_plan.busy_s[rank] = NAN;
    return true;
}

static bool relax_after_calm(struct tuner *tuner, struct error *error)
{
    tuner->legacy.probing_pause /= 2;
    guard_watch_new_plan(&tuner->guard); /* steps so old no longer compare with the baseline */
    return !safety_margin_relax(&tuner->safety_margin) || tuner_replan(tuner, error);
}

static bool watch(struct tuner *tuner, const struct step *step, struct error *error)
{
    bool planned = is_planned(tuner, step);

    for (int rank = 0; planned && rank < tuner->graph->ranks; rank++)
        if (isnan(tuner->clock_plan.busy_s[rank]))
            tuner->clock_plan.busy_s[rank] = step_busy_s(tuner->graph, step, rank);
    tuner->odd_steps = is_odd(tuner, step, ODD) ? tuner->odd_steps + 1 : 0;

    /* One odd step by itself is the job's doing, such as a long batch. */
    bool alarm = tuner->odd_steps != 1 &&
                 (planned ? guard_see_planned : guard_see_baseline)(&tuner->guard, step->span_s);
    if (alarm || tuner->odd_steps >= ODD_STEPS_MAX) {
        tuner->phase = CHECKING;
        tuner->plan_was_odd = planned && tuner->odd_steps;
        step_stats_clear(&tuner->check);
        return true;
    }
    if (!planned || tuner->odd_steps || tuner->guard.excess > 0)
        return true;
    if (tuner->switch_assumed && tuner->switch_s.count >= SWITCH_STEPS)
        return tuner_replan(tuner, error);
    return tuner->guard.slowdowns.count % CALM_STEPS || relax_after_calm(tuner, error);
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

static void book(struct tuner *tuner, const struct step *step)
{
    struct history *history = tuner->history;
    bool doubtful = tuner->phase == CHECKING || (tuner->phase == PLANNED && tuner->odd_steps);

    /* After trouble, a GPU whose clock was ever changed cannot be trusted to be as found. */
    if (tuner->phase == STANDING_ASIDE && tuner->legacy.last_order)
        return;
    ledger_book(&history->ledger, kind_of(tuner, step), doubtful, step->ranks[0].time_s,
                step->energy_j);
    if (is_planned(tuner, step) && !history->first_planned_step)
        history->first_planned_step = step->index;
}

static bool take_probe(struct tuner *tuner, const struct step *step, struct error *error)
{
    int probe = probing_find(&tuner->probing, step->order);
    bool closing = probing_is_ordered(&tuner->probing) && step->index > tuner->probing.last_step;

    if (probe >= 0)
        step_stats_add(&tuner->learning.probes[probe], step);
    else if (step->order == ORDER_BASELINE)
        step_stats_add(closing ? &tuner->check : &tuner->learning.baseline, step);
    return step_stats_steps(&tuner->check) < CLOSING_STEPS || finish_probing(tuner, error);
}

static bool learn_from(struct tuner *tuner, const struct step *step, struct error *error)
{
    bool baseline = step->order == ORDER_BASELINE, planned = is_planned(tuner, step);

    tally_add(&tuner->switch_s, step->switch_s);
    if (!isnan(step->switch_s))
        window_add(&tuner->recent_switch_s, step->switch_s);
    if (baseline && tuner->phase != PLANNED)
        guard_see_baseline(&tuner->guard, step->span_s);

    switch (tuner->phase) {
    case MEASURING:
        return !baseline || measure(tuner, step, error);
    case PROBING:
        return take_probe(tuner, step, error);
    case PLANNED:
        if (tuner_find_clock_plan(tuner, step->order) == &tuner->trim.clock_plan &&
            !tuner->odd_steps)
            tally_add(&tuner->trim.extra, guard_extra(&tuner->guard, step->span_s));
        return !(baseline || planned) || watch(tuner, step, error);
    case CHECKING:
        if (planned)
            guard_see_planned(&tuner->guard, step->span_s);
        if (!baseline)
            return true;
        step_stats_add(&tuner->check, step);
        return !is_measured(tuner, &tuner->check, CONFIRMATION) ||
               finish_check(tuner, step->index, error);
    case BOUNDED:
        if (planned)
            await_calm(tuner, step);
        break;
    case STANDING_ASIDE:
        break;
    }
    return true;
}

/* The clock that a step's first operation was ordered to run at, over the baseline's. */
static double opening_share(const struct tuner *tuner, const struct step *step)
{
    int probe = probing_find(&tuner->probing, step->order);
    const struct clock_plan *clock_plan = tuner_find_clock_plan(tuner, step->order);
    int mhz = probe >= 0   ? tuner->learning.probe_mhz[probe][0]
              : clock_plan ? clock_plan->directive.core_mhz[0]
                           : 0;

    return mhz ? (double)mhz / learning_baseline_mhz(&tuner->learning, 0) : 1;
}

bool tuner_observe(struct tuner *tuner, const struct step *step, struct error *error)
{
    bool ok = true;

    if (outlier_filter_passes(&tuner->outlier_filter, tuner->graph, step,
                              opening_share(tuner, step), tuner->scratch_s)) {
        ok = learn_from(tuner, step, error);
        book(tuner, step);
    } else if (tuner_find_clock_plan(tuner, step->order)) {
        tuner->history->ledger.current.interrupted++;
    }
    if (!ok) {
        drop_plan(tuner);
        tuner_stand_aside(tuner);
    }
    return ok;
}

/* Whatever had begun to look wrong had the same cause. */
void tuner_overlook(struct tuner *tuner, long step)
{
    if (!tuner_has_plan(tuner))
        return;
    if (!tuner->history->first_planned_step)
        tuner->history->first_planned_step = step;
    tuner->phase = PLANNED;
    tuner->odd_steps = 0;
    tuner->history->ledger.doubtful = (struct account){0};
}

struct directive tuner_direct(struct tuner *tuner, long step, bool may_trim)
{
    static const struct directive baseline = {.id = ORDER_BASELINE};

    if (tuner->phase == PROBING && !probing_is_ordered(&tuner->probing)) {
        tuner->history->probes += tuner->probing.ordered % tuner->probing.steps == 0;
        return probing_direct(&tuner->probing, &tuner->learning, step);
    }
    if ((tuner->phase != PLANNED && tuner->phase != BOUNDED) || step < tuner->rest_until)
        return baseline;

    /* GPUs drift as they warm, so the baseline is measured again from time to time. */
    long spot_check = step_stats_steps_in(&tuner->learning.baseline, SPOT_CHECK);
    double margin = tuner->safety_margin.margin;
    int every = margin > 0 || tuner->phase == BOUNDED ? SPOT_CHECK_OFTEN : SPOT_CHECK_EVERY;
    if (tuner->plan_ordered++ / spot_check % every == every - 1)
        return baseline;

    /* Those steps are not slowed at all, which leaves the others their share. */
    double unused =
        guard_unused(&tuner->guard) + tuner->guard.slowdowns.mean / (every - 1) - margin;
    return (may_trim && trim_is_due(&tuner->trim, unused) ? tuner->trim.clock_plan
                                                          : tuner->clock_plan)
        .directive;
}
