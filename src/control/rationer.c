/*
 * A rung is the plan for the profile without the points that draw more than some limit. Its fastest
 * passes are left unlocked, so the real limit sets the pace and only slack is planned away. The
 * rung is for a little more power than there is: passes with slack are then early rather than late.
 *
 * A profile that was learnt under a binding limit says nothing of a higher one. There the job runs
 * unplanned, and is learnt again as soon as the tuner may probe.
 */
#include "control/rationer.h"

#include <math.h>
#include <string.h>

#include "control/capping.h"

enum { MISFITS_MAX = 3, OUTGROWN_STEPS = 12 };

#define RUNG 1.03     /* the ratio between the limits of two rungs */
#define HEADROOM 1.02 /* for the error in a profile's powers */
#define STEADY 1.02   /* limits within this ratio count as one */
#define AIM 0.5       /* of the tuner's: the rest is for the moment until a rank hears of a raise */
#define MISFIT 0.06   /* a rank's working time, off what its rung expects */

/* In the profile's terms, as are all watts here. */
static double limit_of(const struct rationer *rationer)
{
    return rationer->cap.limit_w ? rationer->gpus * rationer->cap.limit_w : INFINITY;
}

static void begin_learning(struct rationer *rationer)
{
    rationer->least_w = rationer->most_w = limit_of(rationer);
    rationer->held_back = rationer->strayed = false;
    rationer->outgrown = 0;
}

void rationer_open(struct rationer *rationer, struct tuner *tuner, int gpus, struct job_cap cap)
{
    *rationer = (struct rationer){.tuner = tuner,
                                  .gpus = (double)gpus / tuner->graph->ranks,
                                  .cap = cap,
                                  .overlook_until = -1};
    begin_learning(rationer);
}

void rationer_close(struct rationer *rationer)
{
    arena_free(&rationer->arena);
}

static bool is_outgrown(const struct rationer *rationer)
{
    return rationer->held_back && limit_of(rationer) > STEADY * rationer->least_w;
}

/* Whether steps now differ from those that the tuner's plan was made for. */
static bool is_astray(const struct rationer *rationer)
{
    double limit_w = limit_of(rationer);

    if (rationer->held_back)
        return is_outgrown(rationer) || STEADY * limit_w < rationer->most_w;
    return rationer->cap.lowered && limit_w < capping_range(&rationer->tuner->profile).top_w;
}

void rationer_set_cap(struct rationer *rationer, struct job_cap cap)
{
    rationer->cap = cap;
    if (tuner_has_plan(rationer->tuner)) {
        rationer->strayed |= is_astray(rationer);
    } else {
        rationer->least_w = lesser(rationer->least_w, limit_of(rationer));
        rationer->most_w = greater(rationer->most_w, limit_of(rationer));
    }
}

/* A baseline and its probes must all have run under one limit, if that limit mattered. */
static bool spoils_learning(struct rationer *rationer, long step, bool pressed)
{
    struct tuner *tuner = rationer->tuner;

    if (rationer->plans_made) { /* the tuner has just set its plan aside */
        rationer->plans_made = 0;
        begin_learning(rationer);
    }
    rationer->held_back |= pressed;
    if ((tuner->phase == MEASURING || tuner->phase == PROBING) && rationer->held_back &&
        rationer->most_w > STEADY * rationer->least_w) {
        tuner_forget_baseline(tuner);
        begin_learning(rationer);
        rationer->overlook_until = step + 1;
    }
    return step <= rationer->overlook_until;
}

static void follow_plan(struct rationer *rationer)
{
    if (rationer->plans_made == rationer->tuner->plans_made)
        return;
    rationer->plans_made = rationer->tuner->plans_made;
    rationer->misfits = 0;
    arena_free(&rationer->arena);
    memset(rationer->rungs, 0, sizeof rationer->rungs);
}

/* The plan is for the busiest replica, so each rank is judged by that. */
static bool is_misfit(const struct rationer *rationer, const struct step *steps, int replicas)
{
    const struct tuner *tuner = rationer->tuner;

    for (int rank = 0; rank < tuner->graph->ranks; rank++) {
        double busy_s = 0;

        for (int i = 0; i < replicas; i++)
            busy_s = greater(busy_s, step_busy_s(tuner->graph, &steps[i], rank));
        if (fabs(busy_s / rationer->rungs[rationer->rung].busy_s[rank] - 1) >
            bout_tolerance(&tuner->learning.baseline, rank, MISFIT))
            return true;
    }
    return false;
}

/* Steps can slow a moment before the news of why, so what had begun to look wrong is forgotten. */
static bool spoils_plan(struct rationer *rationer, const struct step *steps, int replicas,
                        bool pressed)
{
    struct tuner *tuner = rationer->tuner;

    follow_plan(rationer);
    if (!rationer->strayed && steps->index > rationer->overlook_until &&
        (rationer->held_back || !pressed))
        return false;
    if (tuner->odd_steps || tuner->phase == CHECKING)
        guard_watch_new_plan(&tuner->guard);
    tuner_overlook(tuner, steps->index);

    if (steps->order > 0 && steps->order == rationer->rungs[rationer->rung].directive.id &&
        rationer->misfits < MISFITS_MAX)
        rationer->misfits = is_misfit(rationer, steps, replicas) ? rationer->misfits + 1 : 0;
    rationer->outgrown = is_outgrown(rationer) ? rationer->outgrown + 1 : 0;
    if (rationer->outgrown >= OUTGROWN_STEPS && steps->index >= tuner->legacy.probe_after)
        tuner_start_again(tuner);
    return true;
}

bool rationer_claim(struct rationer *rationer, const struct step *steps, int replicas,
                    bool throttled)
{
    struct rationing *rationing = &rationer->tuner->history->rationing;
    bool pressed = throttled && rationer->cap.lowered;

    if (tuner_has_plan(rationer->tuner) ? !spoils_plan(rationer, steps, replicas, pressed)
                                        : !spoils_learning(rationer, steps->index, pressed))
        return false;
    step_tally_add(&rationing->steps, steps->ranks->time_s, replicas_energy_j(steps, replicas));
    return true;
}

static bool lay_rung(struct rationer *rationer, double limit_w, struct course *rung,
                     struct error *error)
{
    SCRATCH(scratch);
    struct tuner *tuner = rationer->tuner;
    struct pipeline capped = tuner->pipeline;
    struct profile profile;
    struct plan plan;

    capped.profile = &profile;
    if (!capping_trim(&tuner->profile, limit_w, &scratch, &profile, error) ||
        !plan_cautiously(&capped, tuner->prudence.caution, AIM * tuner->prudence.aim, false,
                         &scratch, &plan, error) ||
        !course_lay(&capped, plan.core_mhz, &rationer->arena, rung, error))
        return false;
    rung->directive.id = ++tuner->legacy.last_order;
    return true;
}

/* Where the profile does not describe the steps, the limit is left to act alone. */
static struct directive choose_rung(struct rationer *rationer)
{
    static const struct directive baseline = {.id = ORDER_BASELINE};
    struct power_range range = capping_range(&rationer->tuner->profile);
    double limit_w = limit_of(rationer);
    struct error error;

    if (is_outgrown(rationer) || limit_w < range.lowest_w)
        return baseline;
    int rung = (int)clamp(log(range.top_w / (HEADROOM * limit_w)) / log(RUNG), 0, RATION_RUNGS - 1);
    struct course *course = &rationer->rungs[rung];

    if (rung != rationer->rung)
        rationer->misfits = 0;
    rationer->rung = rung;
    if (rationer->misfits < MISFITS_MAX && !course->directive.id &&
        !lay_rung(rationer, range.top_w / pow(RUNG, rung), course, &error)) {
        warn(rationer->tuner->warnings, "no plan fits the site's limit: %s", error.text);
        rationer->misfits = MISFITS_MAX;
    }
    return rationer->misfits < MISFITS_MAX ? course->directive : baseline;
}

bool rationer_direct(struct rationer *rationer, long step, struct directive *directive)
{
    if (!tuner_has_plan(rationer->tuner))
        return false;
    follow_plan(rationer);

    bool astray = is_astray(rationer);
    if (astray || rationer->strayed)
        rationer->overlook_until = step;
    rationer->strayed = astray;
    if (astray)
        *directive = choose_rung(rationer);
    else
        rationer->misfits = 0;
    return astray;
}
