#include "site/allocation/fleet.h"

#include <math.h>
#include <stdlib.h>

double fleet_job_least_w(const struct fleet_job *job)
{
    double best = power_curve_best(&job->curve).throughput;

    return power_curve_power_for(&job->curve, job->floor * best);
}

double fleet_job_throughput(const struct fleet_job *job, double power_w)
{
    return power_curve_at(&job->curve, power_w) / power_curve_best(&job->curve).throughput;
}

void fleet_add_load(const struct fleet *fleet, int job, double change_w, double *loads_w)
{
    for (int i = fleet->jobs[job].limit; i != NO_LIMIT; i = fleet->limits[i].parent)
        loads_w[i] += change_w;
}

struct job_set *fleet_job_sets(const struct fleet *fleet, struct arena *arena)
{
    struct job_set *members = NEW(arena, struct job_set, fleet->limit_count);

    if (!members)
        return NULL;
    for (int job = 0; job < fleet->job_count; job++)
        for (int i = fleet->jobs[job].limit; i != NO_LIMIT; i = fleet->limits[i].parent)
            members[i].count++;
    for (int i = 0; i < fleet->limit_count; i++)
        members[i] = (struct job_set){NEW(arena, int, members[i].count), 0};
    if (arena->failed)
        return NULL;
    for (int job = 0; job < fleet->job_count; job++)
        for (int i = fleet->jobs[job].limit; i != NO_LIMIT; i = fleet->limits[i].parent)
            members[i].jobs[members[i].count++] = job;
    return members;
}

/*
 * Choosing jobs to pause is a covering knapsack for each limit, from the inside out. Jobs are taken
 * in order of weight for each watt freed. One that would complete the cover is only noted, since
 * smaller ones may complete it for less; that keeps within twice the least weight. At the end, each
 * paused job that fits after all is resumed.
 */

struct pausable {
    int job;
    double frees_w, weight;
};

struct pauser {
    const struct fleet *fleet;
    struct pausable *jobs;  /* all of them, by job */
    struct pausable *queue; /* those under consideration */
    double *loads_w;
    bool *paused;
};

static int cheapest_first(const void *a, const void *b)
{
    const struct pausable *p = a, *q = b;
    int order = COMPARE(p->weight / p->frees_w, q->weight / q->frees_w);

    return order ? order : COMPARE(q->job, p->job);
}

static int heaviest_first(const void *a, const void *b)
{
    const struct pausable *p = a, *q = b;

    return p->weight != q->weight ? COMPARE(q->weight, p->weight) : COMPARE(p->job, q->job);
}

static void set_paused(struct pauser *pauser, struct pausable job, bool paused)
{
    pauser->paused[job.job] = paused;
    fleet_add_load(pauser->fleet, job.job, paused ? -job.frees_w : job.frees_w, pauser->loads_w);
}

/* Returns false if pausing every job would not be enough. */
static bool pause_within(struct pauser *pauser, int limit, struct job_set members)
{
    double limit_w = pauser->fleet->limits[limit].power_w, load_w = pauser->loads_w[limit];
    double weight = 0, least_weight = INFINITY;
    struct pausable *queue = pauser->queue, last;
    int count = 0, taken = 0, best_taken = -1;

    if (power_fits(load_w, limit_w))
        return true;
    for (const int *job = members.jobs; job < members.jobs + members.count; job++)
        if (!pauser->paused[*job] && pauser->jobs[*job].frees_w > 0)
            queue[count++] = pauser->jobs[*job];
    qsort(queue, (size_t)count, sizeof *queue, cheapest_first);

    for (int i = 0; i < count; i++)
        if (!power_fits(load_w - queue[i].frees_w, limit_w + 1e-12 * pauser->loads_w[limit])) {
            load_w -= queue[i].frees_w;
            weight += queue[i].weight;
            queue[taken++] = queue[i];
        } else if (weight + queue[i].weight < least_weight) {
            least_weight = weight + queue[i].weight;
            last = queue[i];
            best_taken = taken;
        }
    if (best_taken < 0)
        return false;
    for (int i = 0; i < best_taken; i++)
        set_paused(pauser, queue[i], true);
    set_paused(pauser, last, true);
    return true;
}

/* Returns how many stay paused. */
static int resume_what_fits(struct pauser *pauser)
{
    const struct fleet *fleet = pauser->fleet;
    int count = 0, resumed = 0;

    for (int job = 0; job < fleet->job_count; job++)
        if (pauser->paused[job])
            pauser->queue[count++] = pauser->jobs[job];
    qsort(pauser->queue, (size_t)count, sizeof *pauser->queue, heaviest_first);
    for (const struct pausable *job = pauser->queue; job < pauser->queue + count; job++) {
        bool fits = true;

        for (int i = fleet->jobs[job->job].limit; i != NO_LIMIT; i = fleet->limits[i].parent)
            fits &= power_fits(pauser->loads_w[i] + job->frees_w, fleet->limits[i].power_w);
        if (fits)
            set_paused(pauser, *job, false);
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
    struct job_set *members = fleet_job_sets(fleet, &scratch);
    double *shed_w = NEW(&scratch, double, fleet->limit_count);
    struct pauser pauser = {
        .fleet = fleet,
        .jobs = NEW(&scratch, struct pausable, fleet->job_count),
        .queue = NEW(&scratch, struct pausable, fleet->job_count),
        .loads_w = NEW(&scratch, double, fleet->limit_count),
        .paused = NEW(arena, bool, fleet->job_count),
    };

    *shortfall = (struct shortfall){.needs_w = NEW(arena, double, fleet->limit_count),
                                    .paused = pauser.paused,
                                    .curable = true};
    if (scratch.failed || arena->failed)
        return fail_memory(error);
    for (int i = 0; i < fleet->job_count; i++) {
        const struct fleet_job *job = &fleet->jobs[i];
        double least_w = fleet_job_least_w(job);
        double top_w = job->curve.points[job->curve.count - 1].power_w;
        double paused_w = isnan(idle_w) ? TYPICAL_IDLE_SHARE * top_w : idle_w * job->gpus;

        pauser.jobs[i] = (struct pausable){i, least_w - paused_w, fleet_job_weight(job)};
        fleet_add_load(fleet, i, least_w, shortfall->needs_w);
        fleet_add_load(fleet, i, least_w, pauser.loads_w);
    }
    shortfall->short_w = least_shed_w(fleet, shortfall->needs_w, shed_w);
    for (int i = fleet->limit_count - 1; i >= SITE; i--)
        shortfall->curable &= pause_within(&pauser, i, members[i]);
    shortfall->paused_count = resume_what_fits(&pauser);
    return true;
}
