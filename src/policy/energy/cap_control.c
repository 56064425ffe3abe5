/*
 * A rung is the plan for the profile without the points that draw more than some limit. Its fastest
 * passes are left unlocked, so the real limit sets the pace and only slack is planned away. The
 * rung is for a little more power than there is: passes with slack are then early rather than late.
 *
 * A profile that was learnt under a binding limit says nothing of a higher one. There the job runs
 * unplanned, and is learnt again as soon as the tuner may probe.
 */
#include "policy/energy/cap_control.h"

#include <math.h>
#include <string.h>

#include "policy/energy/capping.h"

enum { MISFITS_MAX = 3, OUTGROWN_STEPS = 12 };

#define RUNG 1.03     /* the ratio between the limits of two rungs */
#define HEADROOM 1.02 /* for the error in a profile's powers */
#define STEADY 1.02   /* limits within this ratio count as one */
#define AIM 0.5       /* of the tuner's: the rest is for the moment until a rank hears of a raise */
#define MISFIT 0.06   /* a rank's working time, off what its rung expects */

/* In the profile's terms, as are all watts here. */
static double limit_of(const struct cap_control *cap_control)
{
    return cap_control->cap.limit_w ? cap_control->gpus * cap_control->cap.limit_w : INFINITY;
}

static void begin_learning(struct cap_control *cap_control)
{
    cap_control->least_w = cap_control->most_w = limit_of(cap_control);
    cap_control->held_back = cap_control->strayed = false;
    cap_control->outgrown = 0;
}

void cap_control_open(struct cap_control *cap_control, struct tuner *tuner, int gpus,
                      struct job_cap cap)
{
    *cap_control = (struct cap_control){.tuner = tuner,
                                        .gpus = (double)gpus / tuner->graph->ranks,
                                        .cap = cap,
                                        .overlook_until = -1};
    begin_learning(cap_control);
}

void cap_control_close(struct cap_control *cap_control)
{
    arena_free(&cap_control->arena);
}

static bool is_outgrown(const struct cap_control *cap_control)
{
    return cap_control->held_back && limit_of(cap_control) > STEADY * cap_control->least_w;
}

/* Whether steps now differ from those that the tuner's plan was made for. */
static bool is_astray(const struct cap_control *cap_control)
{
    double limit_w = limit_of(cap_control);

    if (cap_control->held_back)
        return is_outgrown(cap_control) || STEADY * limit_w < cap_control->most_w;
    return cap_control->cap.lowered && limit_w < capping_range(&cap_control->tuner->profile).top_w;
}

void cap_control_set_cap(struct cap_control *cap_control, struct job_cap cap)
{
    cap_control->cap = cap;
    if (tuner_has_plan(cap_control->tuner)) {
        cap_control->strayed |= is_astray(cap_control);
    } else {
        cap_control->least_w = lesser(cap_control->least_w, limit_of(cap_control));
        cap_control->most_w = greater(cap_control->most_w, limit_of(cap_control));
    }
}

/* A baseline and its probes must all have run under one limit, if that limit mattered. */
static bool spoils_learning(struct cap_control *cap_control, long step, bool pressed)
{
    struct tuner *tuner = cap_control->tuner;

    if (cap_control->plans_made) { /* the tuner has just set its plan aside */
        cap_control->plans_made = 0;
        begin_learning(cap_control);
    }
    cap_control->held_back |= pressed;
    if ((tuner->phase == MEASURING || tuner->phase == PROBING) && cap_control->held_back &&
        cap_control->most_w > STEADY * cap_control->least_w) {
        tuner_forget_baseline(tuner);
        begin_learning(cap_control);
        cap_control->overlook_until = step + 1;
    }
    return step <= cap_control->overlook_until;
}

static void follow_plan(struct cap_control *cap_control)
{
    if (cap_control->plans_made == cap_control->tuner->plans_made)
        return;
    cap_control->plans_made = cap_control->tuner->plans_made;
    cap_control->misfits = 0;
    arena_free(&cap_control->arena);
    memset(cap_control->rungs, 0, sizeof cap_control->rungs);
}

/* The plan is for the busiest replica, so each rank is judged by that. */
static bool is_misfit(const struct cap_control *cap_control, const struct step *steps, int replicas)
{
    const struct tuner *tuner = cap_control->tuner;

    for (int rank = 0; rank < tuner->graph->ranks; rank++) {
        double busy_s = 0;

        for (int i = 0; i < replicas; i++)
            busy_s = greater(busy_s, step_busy_s(tuner->graph, &steps[i], rank));
        if (fabs(busy_s / cap_control->rungs[cap_control->rung].busy_s[rank] - 1) >
            step_stats_tolerance(&tuner->learning.baseline, rank, MISFIT))
            return true;
    }
    return false;
}

/* Steps can slow a moment before the news of why, so what had begun to look wrong is forgotten. */
static bool spoils_plan(struct cap_control *cap_control, const struct step *steps, int replicas,
                        bool pressed)
{
    struct tuner *tuner = cap_control->tuner;

    follow_plan(cap_control);
    if (!cap_control->strayed && steps->index > cap_control->overlook_until &&
        (cap_control->held_back || !pressed))
        return false;
    if (tuner->odd_steps || tuner->phase == CHECKING)
        guard_watch_new_plan(&tuner->guard);
    tuner_overlook(tuner, steps->index);

    if (steps->order > 0 && steps->order == cap_control->rungs[cap_control->rung].directive.id &&
        cap_control->misfits < MISFITS_MAX)
        cap_control->misfits =
            is_misfit(cap_control, steps, replicas) ? cap_control->misfits + 1 : 0;
    cap_control->outgrown = is_outgrown(cap_control) ? cap_control->outgrown + 1 : 0;
    if (cap_control->outgrown >= OUTGROWN_STEPS && steps->index >= tuner->legacy.probe_after)
        tuner_start_again(tuner);
    return true;
}

bool cap_control_claim(struct cap_control *cap_control, const struct step *steps, int replicas,
                       bool throttled)
{
    struct rationing *rationing = &cap_control->tuner->history->rationing;
    bool pressed = throttled && cap_control->cap.lowered;

    if (tuner_has_plan(cap_control->tuner) ? !spoils_plan(cap_control, steps, replicas, pressed)
                                           : !spoils_learning(cap_control, steps->index, pressed))
        return false;
    step_tally_add(&rationing->steps, steps->ranks->time_s, replicas_energy_j(steps, replicas));
    return true;
}

static bool lay_rung(struct cap_control *cap_control, double limit_w, struct clock_plan *rung,
                     struct error *error)
{
    SCRATCH(scratch);
    struct tuner *tuner = cap_control->tuner;
    struct pipeline capped = tuner->pipeline;
    struct profile profile;
    struct plan plan;

    capped.profile = &profile;
    if (!capping_trim(&tuner->profile, limit_w, &scratch, &profile, error) ||
        !plan_cautiously(&capped, tuner->safety_margin.caution, AIM * tuner->safety_margin.aim,
                         false, &scratch, &plan, error) ||
        !clock_plan_lay(&capped, plan.core_mhz, &cap_control->arena, rung, error))
        return false;
    rung->directive.id = ++tuner->legacy.last_order;
    return true;
}

/* Where the profile does not describe the steps, the limit is left to act alone. */
static struct directive choose_rung(struct cap_control *cap_control)
{
    static const struct directive baseline = {.id = ORDER_BASELINE};
    struct power_range range = capping_range(&cap_control->tuner->profile);
    double limit_w = limit_of(cap_control);
    struct error error;

    if (is_outgrown(cap_control) || limit_w < range.lowest_w)
        return baseline;
    int rung =
        (int)clamp(log(range.top_w / (HEADROOM * limit_w)) / log(RUNG), 0, POWER_CAP_RUNGS - 1);
    struct clock_plan *clock_plan = &cap_control->rungs[rung];

    if (rung != cap_control->rung)
        cap_control->misfits = 0;
    cap_control->rung = rung;
    if (cap_control->misfits < MISFITS_MAX && !clock_plan->directive.id &&
        !lay_rung(cap_control, range.top_w / pow(RUNG, rung), clock_plan, &error)) {
        warn(cap_control->tuner->warnings, "no plan fits the site's limit: %s", error.text);
        cap_control->misfits = MISFITS_MAX;
    }
    return cap_control->misfits < MISFITS_MAX ? clock_plan->directive : baseline;
}

bool cap_control_direct(struct cap_control *cap_control, long step, struct directive *directive)
{
    if (!tuner_has_plan(cap_control->tuner))
        return false;
    follow_plan(cap_control);

    bool astray = is_astray(cap_control);
    if (astray || cap_control->strayed)
        cap_control->overlook_until = step;
    cap_control->strayed = astray;
    if (astray)
        *directive = choose_rung(cap_control);
    else
        cap_control->misfits = 0;
    return astray;
}
