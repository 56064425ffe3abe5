/*
 * Each level is the plan for the profile without the points that draw more than some limit. Its
 * fastest passes are left unlocked, so the real limit sets the speed and only slack is planned
 * away. The level is for a little more power than there is, so passes with slack are early and not
 * late. Levels are 3% apart, and are planned when first needed.
 *
 * Ranks hear of a raised limit a little late, and lose time at their level's clocks until then. If
 * raises come so often that the allowed slowdown cannot pay for them, the limit acts alone.
 *
 * A baseline that ran under a binding limit says nothing of a higher one. There the job runs
 * unplanned, and if that lasts, its baseline is measured again. So is one whose limit moved by 2%
 * before the plan was made. Probes hold their own clocks, and so they go on, and are kept, whatever
 * the limit does. They would never end otherwise, since a site takes back the power that they leave
 * unused.
 */
#include "policy/energy/cap_control.h"

#include <math.h>
#include <string.h>

enum { MISPREDICTED_MAX = 3, STEPS_WITH_MORE_MAX = 12 };

#define LEVEL_RATIO 1.03  /* between the limits of two levels */
#define HEADROOM 1.02     /* for the error in a profile's powers */
#define STEADY 1.02       /* limits within this ratio count as one */
#define PROBED_RANGE 1.15 /* a limit so much higher calls for new probes */
#define AIM 0.5           /* of the plan's: the rest covers the delay in reporting a raise */
#define RAISE_DELAY_S 0.1 /* the mean time until a rank hears of a raise */
#define UNEXPECTED 0.06   /* a rank's working time, off what its level predicts */

/* Like all power here, it is for one of the profile's ranks. */
static double limit_of(const struct job_model *model)
{
    return model->cap.limit_w ? job_gpus_per_rank(&model->job) * model->cap.limit_w : INFINITY;
}

static void begin_learning(struct cap_control *control)
{
    control->least_w = control->most_w = limit_of(control->model);
    *control->learnt_under_cap = control->left_range = false;
    control->steps_with_more = 0;
}

void cap_control_open(struct cap_control *control, const struct job_model *model,
                      bool *learnt_under_cap)
{
    *control = (struct cap_control){
        .model = model, .claim_until = -1, .ordered_w = INFINITY, .probed_w = INFINITY};
    control->learnt_under_cap = learnt_under_cap;
    begin_learning(control);
}

void cap_control_close(struct cap_control *control)
{
    arena_free(&control->arena);
}

static bool has_more_power(const struct cap_control *control)
{
    return *control->learnt_under_cap && limit_of(control->model) > STEADY * control->least_w;
}

/* Whether the limit makes steps differ from those that the model's plan was made for. */
static bool is_out_of_range(const struct cap_control *control)
{
    const struct job_model *model = control->model;

    if (*control->learnt_under_cap)
        return has_more_power(control) || STEADY * limit_of(model) < control->most_w;
    return model->cap.lowered &&
           limit_of(model) < profile_power_range(&model->tuning.profile).top_w;
}

/* Passes do not stand still meanwhile, but each stage that is late delays the next. */
static double raise_cost_s(const struct cap_control *control)
{
    return RAISE_DELAY_S + control->model->tuning.pipeline.switch_s / 2;
}

void cap_control_follow_cap(struct cap_control *control)
{
    if (limit_of(control->model) > STEADY * control->ordered_w) {
        control->debt_s += raise_cost_s(control);
        control->ordered_w = INFINITY;
    }
    if (tuning_has_plan(&control->model->tuning)) {
        control->left_range |= is_out_of_range(control);
    } else {
        control->least_w = lesser(control->least_w, limit_of(control->model));
        control->most_w = greater(control->most_w, limit_of(control->model));
    }
}

static enum cap_effect drop_baseline(const struct cap_control *control)
{
    return limit_of(control->model) > PROBED_RANGE * control->probed_w ? CAP_OUTGREW_PROFILE
                                                                       : CAP_SPOILED_BASELINE;
}

/* All of a baseline must have run under one limit, if that limit mattered. */
static enum cap_effect observe_learning(struct cap_control *control, const struct step *step,
                                        bool limited)
{
    enum phase phase = control->model->tuning.phase;

    if (control->plans_made) { /* the plan has just been dropped */
        control->plans_made = 0;
        begin_learning(control);
    }
    *control->learnt_under_cap |= limited;

    bool moved = *control->learnt_under_cap && control->most_w > STEADY * control->least_w;
    if (phase == PROBING && !moved)
        control->probed_w = *control->learnt_under_cap ? control->most_w : INFINITY;
    if (phase == PROBING && step->order != ORDER_BASELINE)
        return moved && limited ? CAP_LIMITED_STEP : CAP_NO_EFFECT;
    if (phase != STOPPED && moved) {
        begin_learning(control);
        control->claim_until = step->index + 1;
        return drop_baseline(control);
    }
    return step->index <= control->claim_until ? CAP_LIMITED_STEP : CAP_NO_EFFECT;
}

static void follow_plan(struct cap_control *control)
{
    if (control->plans_made == control->model->tuning.plans_made)
        return;
    control->plans_made = control->model->tuning.plans_made;
    control->mispredicted = 0;
    arena_free(&control->arena);
    memset(control->levels, 0, sizeof control->levels);
}

/* The plan is for the busiest replica, so each rank is judged by that. */
static bool is_mispredicted(const struct cap_control *control, const struct step *steps)
{
    const struct job_model *model = control->model;

    for (int rank = 0; rank < model->job.graph->ranks; rank++) {
        double busy_s = 0;

        for (int i = 0; i < model->job.replicas; i++)
            busy_s = greater(busy_s, step_busy_s(model->job.graph, &steps[i], rank));
        if (fabs(busy_s / control->levels[control->level].busy_s[rank] - 1) >
            step_stats_tolerance(&model->tuning.learning.baseline, rank, UNEXPECTED))
            return true;
    }
    return false;
}

enum cap_effect cap_control_observe(struct cap_control *control, const struct step *steps,
                                    bool throttled)
{
    const struct tuning *tuning = &control->model->tuning;
    bool limited = throttled && control->model->cap.lowered;

    if (!tuning_has_plan(tuning))
        return observe_learning(control, steps, limited);
    follow_plan(control);
    if (!control->left_range && steps->index > control->claim_until &&
        (*control->learnt_under_cap || !limited))
        return CAP_NO_EFFECT;

    if (steps->order > 0 && steps->order == control->levels[control->level].directive.id &&
        control->mispredicted < MISPREDICTED_MAX)
        control->mispredicted = is_mispredicted(control, steps) ? control->mispredicted + 1 : 0;
    control->steps_with_more = has_more_power(control) ? control->steps_with_more + 1 : 0;
    if (control->steps_with_more < STEPS_WITH_MORE_MAX)
        return CAP_LIMITED_STEP;

    enum cap_effect effect = drop_baseline(control);
    bool awaits_probes = effect == CAP_OUTGREW_PROFILE && steps->index < tuning->probe_after;
    return awaits_probes ? CAP_LIMITED_STEP : effect;
}

static bool plan_level(struct cap_control *control, double limit_w, struct clock_plan *level,
                       struct error *error)
{
    SCRATCH(scratch);
    const struct tuning *tuning = &control->model->tuning;
    struct pipeline capped = tuning->pipeline;
    struct profile profile;
    struct plan plan;

    capped.profile = &profile;
    if (!profile_under_limit(tuning->pipeline.profile, limit_w, &scratch, &profile, error) ||
        !plan_cautiously(&capped, tuning->margin.caution, AIM * tuning->margin.aim, false, &scratch,
                         &plan, error) ||
        !clock_plan_make(&capped, plan.core_mhz, &control->arena, level, error))
        return false;
    level->directive.id = ++*control->model->job.last_id;
    return true;
}

/* Where the profile does not describe the steps, the limit is left to act alone. */
static struct directive choose_level(struct cap_control *control)
{
    static const struct directive baseline = {.id = ORDER_BASELINE};
    struct power_range range = profile_power_range(&control->model->tuning.profile);
    double limit_w = limit_of(control->model);
    struct error error;

    if (has_more_power(control) || limit_w < range.lowest_w ||
        control->debt_s > raise_cost_s(control))
        return baseline;
    int level =
        (int)clamp(log(range.top_w / (HEADROOM * limit_w)) / log(LEVEL_RATIO), 0, CAP_LEVELS - 1);
    struct clock_plan *plan = &control->levels[level];

    if (level != control->level)
        control->mispredicted = 0;
    control->level = level;
    if (control->mispredicted < MISPREDICTED_MAX && !plan->directive.id &&
        !plan_level(control, range.top_w / pow(LEVEL_RATIO, level), plan, &error)) {
        warn(control->model->job.warnings, "no plan fits the power cap: %s", error.text);
        control->mispredicted = MISPREDICTED_MAX;
    }
    return control->mispredicted < MISPREDICTED_MAX ? plan->directive : baseline;
}

/* A coming step repays what it leaves of the allowed slowdown. */
static void repay(struct cap_control *control, double share_of_aim)
{
    const struct tuning *tuning = &control->model->tuning;
    double unused = tuning->margin.allowed - share_of_aim * tuning->margin.aim;

    control->debt_s = greater(control->debt_s - unused * tuning->plan.baseline.time_s, 0);
}

bool cap_control_direct(struct cap_control *control, long step, struct directive *directive)
{
    if (!tuning_has_plan(&control->model->tuning))
        return false;
    follow_plan(control);

    bool capped = is_out_of_range(control);
    if (capped || control->left_range)
        control->claim_until = step;
    control->left_range = capped;
    if (capped)
        *directive = choose_level(control);
    else
        control->mispredicted = 0;

    bool leveled = capped && directive->id != ORDER_BASELINE;
    control->ordered_w = leveled ? limit_of(control->model) : INFINITY;
    repay(control, leveled ? AIM : capped ? 0 : 1);
    return capped;
}
