/*
 * What a paused GPU draws is known only once it has stopped, and by then it is too late to stop
 * another job. So enough jobs are paused for the least saving that is likely, and the surplus ones
 * resume when the others have been measured.
 */
#include "site/pausing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What a paused GPU draws, as shares of its lowest limit. */
#define USUAL_PAUSED_SHARE 0.7
#define HIGHEST_PAUSED_SHARE 0.9
#define NOISE_SHARE 0.1 /* by which its readings vary, apart from other GPUs' */

#define UNKNOWN_STOP_S 30
#define LATE_S 1 /* a limit takes about this long to act in any case */

struct pausable_jobs {
    struct site_job **items; /* in the order in which they pause */
    int count;
    double least_w; /* the site's load with every share at its minimum */
    double held_w;  /* and with the limits that the jobs have now */
};

static int by_weight(const void *a, const void *b)
{
    const struct site_job *x = *(struct site_job *const *)a, *y = *(struct site_job *const *)b;

    return x->term.weight != y->term.weight ? COMPARE(x->term.weight, y->term.weight)
                                            : strcmp(x->name, y->name);
}

static double saving_w(const struct site_job *job, double assumed_share)
{
    bool measured = job->claims.paused && !isnan(job->power_w);
    double most_w = (measured && !job->ran_lately ? 1 : assumed_share) * job->least_w;
    double idle_w = measured ? lesser(job->power_w, most_w) : most_w;

    return job->gpus * (job->least_w - idle_w);
}

static double stop_s_under(const struct site_job *job, int limit_w)
{
    return job->claims.stop_s > 0 ? job->claims.stop_s / assumed_speed(limit_w, job->top_w)
                                  : UNKNOWN_STOP_S;
}

/* A job that can stop before any limit falls need not allow for its steps to get slower. */
static double look_ahead_s(const struct site_job *job, const struct target_ramp *target)
{
    double stop_s = stop_s_under(job, job->held_w);

    return target_ramp_lowest_w(target, stop_s) < target->budget_w ? stop_s_under(job, job->least_w)
                                                                   : stop_s;
}

/*
 * Each choice depends only on earlier ones, and a job resumes only with room for the noise in their
 * readings, so none oscillates.
 */
static void choose_pauses(const struct pausable_jobs *jobs, const struct target_ramp *target,
                          struct pause_plan *plan)
{
    double load_w = jobs->least_w, noise_w = 0;

    plan->shortfall_w = plan->beyond_limits_w = greater(load_w - target->target_w, 0);
    for (int i = 0; i < jobs->count; i++) {
        struct site_job *job = jobs->items[i];
        double ahead_s = look_ahead_s(job, target);
        bool is_asked = job->asked_for_s > 0 || job->claims.paused;

        plan->ahead_s = greater(plan->ahead_s, ahead_s);
        job->pause = load_w + (is_asked ? noise_w : 0) > target_ramp_lowest_w(target, ahead_s);
        plan->some_are_stopping |= job->pause && !job->claims.paused;
        load_w -= saving_w(job, HIGHEST_PAUSED_SHARE);
        if (job->claims.paused)
            noise_w = hypot(noise_w, NOISE_SHARE * job->least_w * sqrt(job->gpus));
        plan->shortfall_w = greater(plan->shortfall_w - saving_w(job, USUAL_PAUSED_SHARE), 0);
    }
}

static struct event_risk assess(const struct pausable_jobs *jobs, const struct target_ramp *target,
                                struct curtailment event)
{
    double over_w = jobs->least_w - event.limit_w;
    double needs_s = jobs->held_w > event.limit_w
                         ? (target->target_w - event.limit_w) / target->ramp_w_per_s
                         : 0;

    for (int i = 0; i < jobs->count && over_w > 0; i++) {
        const struct site_job *job = jobs->items[i];

        if (!job->claims.paused)
            needs_s = greater(needs_s, stop_s_under(job, job->held_w) - job->asked_for_s);
        over_w -= saving_w(job, USUAL_PAUSED_SHARE);
    }
    double late_s = needs_s > 0 ? target->at_s + needs_s - event.start_s : 0;
    return (struct event_risk){event, greater(over_w, 0), late_s > LATE_S ? late_s : 0};
}

enum { EVENTS_ASSESSED = 1000 };

static void find_risks(const struct pausable_jobs *jobs, const struct target_ramp *target,
                       struct pause_plan *plan)
{
    const struct curtailments *events = target->curtailments;
    int first = curtailments_find(events, target->at_s);
    int end = min_int(events->count, first + EVENTS_ASSESSED);

    for (int i = first; i < end && plan->risk_count < RISKS_MAX; i++) {
        struct event_risk risk = assess(jobs, target, events->items[i]);

        if (risk.shortfall_w > 0 || risk.late_s > 0)
            plan->risks[plan->risk_count++] = risk;
    }
}

bool pauses_plan(struct job_list *list, const struct target_ramp *target, struct pause_plan *plan,
                 struct error *error)
{
    SCRATCH(scratch);
    struct pausable_jobs jobs = {NEW(&scratch, struct site_job *, list->names.count), 0,
                                 list->fixed_w[SITE], list->fixed_w[SITE]};

    if (!jobs.items)
        return fail_memory(error);
    for (struct site_job *job = list->jobs; job < list->jobs + list->names.count; job++) {
        jobs.least_w += job->gpus * job->least_w;
        jobs.held_w += job->gpus * job->held_w;
        if (job->claims.pausable)
            jobs.items[jobs.count++] = job;
    }
    qsort((void *)jobs.items, jobs.count, sizeof *jobs.items, by_weight);
    *plan = (struct pause_plan){0};
    choose_pauses(&jobs, target, plan);
    find_risks(&jobs, target, plan);
    return true;
}
