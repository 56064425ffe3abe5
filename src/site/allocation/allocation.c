/*
 * One search of the whole site would have to try every rack's choices with every other's. So after
 * a first rough split each limit is searched alone, from the inside out, with the power that it has
 * or can still get. The site's own search comes last, and finds the optimum for a small fleet.
 */
#include "site/allocation/allocation.h"

#include <math.h>

#include "site/allocation/branching.h"

/* The search effort at each level of nesting. In a large fleet one job matters less. */
enum { VISITS = 1 << 22, LARGE_FLEET_VISITS = 1 << 20, LARGE_FLEET_JOBS = 2000, HALVINGS = 60 };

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

static void set_power(const struct fleet *fleet, int job, double power_w,
                      struct allocation *allocation)
{
    fleet_add_load(fleet, job, power_w - allocation->power_w[job], allocation->loads_w);
    allocation->power_w[job] = power_w;
}

/* Takes back power that gives a job no more throughput, and computes the fleet's throughput. */
static void finish(const struct fleet *fleet, struct allocation *allocation)
{
    double gpus = 0, weight = 0, kept_gpus = 0, kept_weight = 0;

    for (int i = 0; i < fleet->job_count; i++) {
        const struct fleet_job *job = &fleet->jobs[i];
        double useful_w = power_curve_useful_w(&job->curve, allocation->power_w[i]);

        set_power(fleet, i, greater(useful_w, fleet_job_least_w(job)), allocation);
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

struct allocator {
    const struct fleet *fleet;
    struct value_curves curves;
    struct branching *search;
    struct position *positions;
};

static double improve(struct allocator *allocator, int limit, long visits,
                      struct allocation *allocation)
{
    const struct fleet *fleet = allocator->fleet;
    const struct value_curves *curves = &allocator->curves;
    double spare_w = INFINITY;

    for (int i = limit; i != NO_LIMIT; i = fleet->limits[i].parent)
        spare_w = lesser(spare_w, fleet->limits[i].power_w - allocation->loads_w[i]);
    double bound = branching_improve(allocator->search, limit, allocation->loads_w[limit] + spare_w,
                                     visits, allocator->positions);

    for (int m = 0; m < curves->members[limit].count; m++) {
        int job = curves->members[limit].jobs[m];
        set_power(fleet, job, allocator->positions[job].power_w, allocation);
    }
    return bound;
}

bool fleet_allocate(const struct fleet *fleet, struct arena *arena, struct allocation *allocation,
                    struct error *error)
{
    SCRATCH(scratch);
    struct allocator allocator = {fleet,
                                  .positions = NEW(&scratch, struct position, fleet->job_count)};
    const struct value_curves *curves = &allocator.curves;

    if (!start_at_minimum(fleet, arena, allocation, error))
        return false;
    if (!value_curves_build(fleet, &scratch, &allocator.curves))
        return fail_memory(error);
    allocator.search = branching_create(fleet, curves, &scratch);
    if (scratch.failed)
        return fail_memory(error);
    for (int job = 0; job < fleet->job_count; job++)
        allocator.positions[job] =
            (struct position){curves->whole[job].low, allocation->power_w[job]};

    int visits = fleet->job_count < LARGE_FLEET_JOBS ? VISITS : LARGE_FLEET_VISITS;
    improve(&allocator, SITE, 0, allocation);
    for (int limit = fleet->limit_count - 1; limit > SITE; limit--) {
        double share = curves->steps[limit].count / (curves->steps[SITE].count + 1.0);
        improve(&allocator, limit, lround(share * visits), allocation);
    }
    allocation->bound = improve(&allocator, SITE, visits, allocation);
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
        set_power(fleet, job, most_w[job], allocation);
    finish(fleet, allocation);
    return true;
}
