/*
 * Each limit, from the inside out, is a covering knapsack. Jobs are taken in order of worth for
 * each watt freed. One that would finish the cover is only noted, since smaller ones may yet do so
 * for less; that keeps within twice the least worth. At the end, each job that has room after all
 * goes on.
 */
#include "site/shortfall.h"

#include <math.h>
#include <stdlib.h>

struct pausable {
    int job;
    double frees_w, worth;
};

struct triage {
    const struct fleet *fleet;
    struct pausable *jobs;  /* all of them, by job */
    struct pausable *queue; /* those under consideration */
    double *loads_w;
    bool *paused;
};

static int cheapest_first(const void *a, const void *b)
{
    const struct pausable *p = a, *q = b;
    int order = COMPARE(p->worth / p->frees_w, q->worth / q->frees_w);

    return order ? order : COMPARE(q->job, p->job);
}

static int worthiest_first(const void *a, const void *b)
{
    const struct pausable *p = a, *q = b;

    return p->worth != q->worth ? COMPARE(q->worth, p->worth) : COMPARE(p->job, q->job);
}

static void set_paused(struct triage *triage, struct pausable job, bool paused)
{
    triage->paused[job.job] = paused;
    fleet_charge(triage->fleet, job.job, paused ? -job.frees_w : job.frees_w, triage->loads_w);
}

/* Returns false if pausing every job would not be enough. */
static bool relieve(struct triage *triage, int limit, struct members members)
{
    double limit_w = triage->fleet->limits[limit].power_w, load_w = triage->loads_w[limit];
    double worth = 0, least_worth = INFINITY;
    struct pausable *queue = triage->queue, finisher;
    int count = 0, taken = 0, best_taken = -1;

    if (power_fits(load_w, limit_w))
        return true;
    for (const int *job = members.jobs; job < members.jobs + members.count; job++)
        if (!triage->paused[*job] && triage->jobs[*job].frees_w > 0)
            queue[count++] = triage->jobs[*job];
    qsort(queue, (size_t)count, sizeof *queue, cheapest_first);

    for (int i = 0; i < count; i++)
        if (!power_fits(load_w - queue[i].frees_w, limit_w + 1e-12 * triage->loads_w[limit])) {
            load_w -= queue[i].frees_w;
            worth += queue[i].worth;
            queue[taken++] = queue[i];
        } else if (worth + queue[i].worth < least_worth) {
            least_worth = worth + queue[i].worth;
            finisher = queue[i];
            best_taken = taken;
        }
    if (best_taken < 0)
        return false;
    for (int i = 0; i < best_taken; i++)
        set_paused(triage, queue[i], true);
    set_paused(triage, finisher, true);
    return true;
}

/* Returns how many stay paused. */
static int reprieve(struct triage *triage)
{
    const struct fleet *fleet = triage->fleet;
    int count = 0, resumed = 0;

    for (int job = 0; job < fleet->job_count; job++)
        if (triage->paused[job])
            triage->queue[count++] = triage->jobs[job];
    qsort(triage->queue, (size_t)count, sizeof *triage->queue, worthiest_first);
    for (const struct pausable *job = triage->queue; job < triage->queue + count; job++) {
        bool fits = true;

        for (int i = fleet->jobs[job->job].limit; i != NO_LIMIT; i = fleet->limits[i].parent)
            fits &= power_fits(triage->loads_w[i] + job->frees_w, fleet->limits[i].power_w);
        if (fits)
            set_paused(triage, *job, false);
        resumed += fits;
    }
    return count - resumed;
}

/* What is shed within a limit counts towards those around it. `shed_w` starts zeroed. */
static double least_shed_w(const struct fleet *fleet, const double *needs_w, double *shed_w)
{
    for (int i = fleet->limit_count - 1; i >= SITE; i--) {
        const struct fleet_limit *limit = &fleet->limits[i];

        if (!power_fits(needs_w[i], limit->power_w))
            shed_w[i] = greater(shed_w[i], needs_w[i] - limit->power_w);
        if (i != SITE)
            shed_w[limit->parent] += shed_w[i];
    }
    return shed_w[SITE];
}

bool shortfall_find(const struct fleet *fleet, double idle_w, struct arena *arena,
                    struct shortfall *shortfall, struct error *error)
{
    SCRATCH(scratch);
    struct members *members = fleet_members(fleet, &scratch);
    double *shed_w = NEW(&scratch, double, fleet->limit_count);
    struct triage triage = {
        .fleet = fleet,
        .jobs = NEW(&scratch, struct pausable, fleet->job_count),
        .queue = NEW(&scratch, struct pausable, fleet->job_count),
        .loads_w = NEW(&scratch, double, fleet->limit_count),
        .paused = NEW(arena, bool, fleet->job_count),
    };

    *shortfall = (struct shortfall){.needs_w = NEW(arena, double, fleet->limit_count),
                                    .paused = triage.paused,
                                    .curable = true};
    if (scratch.failed || arena->failed)
        return fail_memory(error);
    for (int i = 0; i < fleet->job_count; i++) {
        const struct fleet_job *job = &fleet->jobs[i];
        double least_w = fleet_job_least_w(job);

        triage.jobs[i] = (struct pausable){i, least_w - idle_w * job->gpus, fleet_job_worth(job)};
        fleet_charge(fleet, i, least_w, shortfall->needs_w);
        fleet_charge(fleet, i, least_w, triage.loads_w);
    }
    shortfall->short_w = least_shed_w(fleet, shortfall->needs_w, shed_w);
    for (int i = fleet->limit_count - 1; i >= SITE; i--)
        shortfall->curable &= relieve(&triage, i, members[i]);
    shortfall->paused_count = reprieve(&triage);
    return true;
}
