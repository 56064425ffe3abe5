/*
 * Tunes a running job: measure a baseline, probe, calibrate, plan, and then keep watch.
 *
 * The tuner is told of each finished step, and is asked for each coming step's clocks. It is asked
 * a few steps ahead, so each answer has an id by which its steps are known when they come back.
 */
#pragma once

#include "policy/energy/debt.h"
#include "policy/energy/guard.h"
#include "policy/energy/outcome.h"
#include "policy/energy/outlier_filter.h"
#include "policy/energy/probing.h"
#include "policy/energy/safety_margin.h"
#include "policy/energy/trim.h"

/* What a tuner hands to the next, when the job's schedule changes. */
struct legacy {
    int last_order;     /* its orders may still be under way */
    long probe_after;   /* no new round of probes starts before this step */
    long probing_pause; /* how long the next round will put off the one after it */
    struct debt debt;
};

struct tuner_options {
    double slowdown;
    double switch_s; /* NAN to go by the measured changes */
    struct clocks offered;
    const struct profile *stored; /* from an earlier run, or NULL */
    struct legacy legacy;
};

enum phase { MEASURING, PROBING, PLANNED, CHECKING, BOUNDED, STANDING_ASIDE };

struct tuner {
    const struct graph *graph;
    struct tuner_options options;
    struct history *history;
    struct warnings *warnings;
    struct arena arena, profile_arena, plan_arena;

    enum phase phase;
    long rest_until; /* no clock is changed before this step */
    struct legacy legacy;
    double *scratch_s;
    struct outlier_filter outlier_filter;
    struct tally switch_s; /* of the calls */
    struct window recent_switch_s;
    double seen_switch_s; /* until kernels showed the change; 0 if that is unknown */

    struct learning learning;
    int restarts;
    struct probing probing;
    long probe_steps; /* that a probe needs, or would if the profile were not a stored one */

    struct profile profile;
    bool probed;         /* the profile is this tuner's own work, rather than the stored one */
    bool first_workload; /* the job is still doing what it began with */
    int profiles_learnt, plans_made;

    struct pipeline pipeline;
    struct plan plan;
    struct clock_plan clock_plan; /* the plan's, or while BOUNDED only a directive */
    struct trim trim;
    long plan_ordered;
    struct safety_margin safety_margin;
    bool switch_assumed;

    struct guard guard;
    struct step_stats check;
    int odd_steps;
    bool plan_was_odd;
};

/* Everything that is passed by pointer must outlive the tuner. Close it even if this fails. */
bool tuner_open(struct tuner *tuner, const struct graph *graph, struct tuner_options options,
                struct history *history, struct warnings *warnings, struct error *error);
void tuner_close(struct tuner *tuner);

/* On failure the tuner stands aside. */
bool tuner_observe(struct tuner *tuner, const struct step *step, struct error *error);

/* Takes the place of `tuner_observe` for a step that a straggler or a power cap has made useless.
 */
void tuner_overlook(struct tuner *tuner, long step);

static inline bool tuner_has_plan(const struct tuner *tuner)
{
    return tuner->phase == PLANNED || tuner->phase == CHECKING;
}

/* `may_trim` says that nothing else is drawing on the allowed slowdown. */
struct directive tuner_direct(struct tuner *tuner, long step, bool may_trim);

/* The course of an order, if it is the present plan's or its trim's; otherwise NULL. */
const struct clock_plan *tuner_find_clock_plan(const struct tuner *tuner, int order);

/* What kind of step an order makes: "baseline", "probe", "plan" or "other". */
const char *tuner_name_order(const struct tuner *tuner, int order);

/* Plans afresh from the profile and the switch time as they now are. Only while PLANNED. */
bool tuner_replan(struct tuner *tuner, struct error *error);

/* Measures the baseline afresh, since the steps so far are not like those to come. */
void tuner_forget_baseline(struct tuner *tuner);

/* Takes the job as a new workload, and learns it. */
void tuner_start_again(struct tuner *tuner);

/* From now on only measures. */
void tuner_stand_aside(struct tuner *tuner);
