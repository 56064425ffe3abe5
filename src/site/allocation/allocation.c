#include "site/allocation/allocation.h"

#include "site/allocation/branching.h"

enum { HALVINGS = 60 };

static bool start_at_minimum(const struct fleet *fleet, struct arena *arena,
                             struct allocation *allocation, struct error *error)
{
    *allocation = (struct allocation){.power_w = NEW(arena, double, fleet->job_count),
                                      .loads_w = NEW(arena, double, fleet->limit_count),
                                      .bound = 1};
    if (arena->failed)
        return fail_memory(error);
    for (int job = 0; job < fleet->job_count; job++) {
        allocation->power_w[job] = fleet_job_least_w(&fleet->jobs[job]);
        fleet_add_load(fleet, job, allocation->power_w[job], allocation->loads_w);
    }
    for (int i = 0; i < fleet->limit_count; i++)
        if (!power_fits(allocation->loads_w[i], fleet->limits[i].power_w))
            return refuse(error, "the jobs do not fit the limit of %.60s", fleet->limits[i].name);
    return true;
}

/* Takes back power that gives a job no more throughput, and computes the fleet's throughput. */
static void finish(const struct fleet *fleet, struct allocation *allocation)
{
    double gpus = 0, weight = 0, kept_gpus = 0, kept_weight = 0;

    for (int i = 0; i < fleet->job_count; i++) {
        const struct fleet_job *job = &fleet->jobs[i];
        double useful_w = power_curve_useful_w(&job->curve, allocation->power_w[i]);

        allocation_set(fleet, i, greater(useful_w, fleet_job_least_w(job)), allocation);
        double throughput = fleet_job_throughput(job, allocation->power_w[i]);
        gpus += job->gpus;
        kept_gpus += throughput * job->gpus;
        weight += fleet_job_weight(job);
        kept_weight += throughput * fleet_job_weight(job);
    }
    allocation->throughput = gpus > 0 ? kept_gpus / gpus : 1;
    allocation->weighted = gpus > 0 ? kept_weight / weight : 1;
    allocation->bound = clamp(allocation->bound, allocation->weighted, 1);
}

bool fleet_allocate(const struct fleet *fleet, struct arena *arena, struct allocation *allocation,
                    struct error *error)
{
    if (!start_at_minimum(fleet, arena, allocation, error) ||
        !branching_improve(fleet, allocation, error))
        return false;
    finish(fleet, allocation);
    return true;
}

/* Lowers `most_w` to the highest level for each GPU at which these jobs fit. */
static void limit_equally(const struct fleet *fleet, struct job_set members, double limit_w,
                          const double *least_w, double *most_w)
{
    double low_w = 0, high_w = limit_w;

    for (int halving = 0; halving < HALVINGS; halving++) {
        double level_w = (low_w + high_w) / 2, load_w = 0;

        for (const int *job = members.jobs; job < members.jobs + members.count; job++)
            load_w += clamp(level_w * fleet->jobs[*job].gpus, least_w[*job], most_w[*job]);
        *(load_w <= limit_w ? &low_w : &high_w) = level_w;
    }
    for (const int *job = members.jobs; job < members.jobs + members.count; job++)
        most_w[*job] = clamp(low_w * fleet->jobs[*job].gpus, least_w[*job], most_w[*job]);
}

bool fleet_limit_equally(const struct fleet *fleet, struct arena *arena,
                         struct allocation *allocation, struct error *error)
{
    SCRATCH(scratch);
    struct job_set *members = fleet_job_sets(fleet, &scratch);
    double *most_w = NEW(&scratch, double, fleet->job_count);

    if (scratch.failed)
        return fail_memory(error);
    if (!start_at_minimum(fleet, arena, allocation, error))
        return false;
    for (int job = 0; job < fleet->job_count; job++)
        most_w[job] = power_curve_best(&fleet->jobs[job].curve).power_w;
    for (int i = fleet->limit_count - 1; i >= SITE; i--)
        limit_equally(fleet, members[i], fleet->limits[i].power_w, allocation->power_w, most_w);
    for (int job = 0; job < fleet->job_count; job++)
        allocation_set(fleet, job, most_w[job], allocation);
    finish(fleet, allocation);
    return true;
}
