/*
 * One search of the whole site would have to try every rack's choices with every other's. So after
 * a first rough split each limit is searched alone, from the inside out, with the power that it has
 * or can still get. The site's own search comes last, and proves a small fleet's shares the best.
 */
#include "site/allocation.h"

#include <math.h>

#include "site/branching.h"

/* Visits are for each depth of limits. In a large fleet they cost more, and a job matters less. */
enum { VISITS = 1 << 22, LARGE_FLEET_VISITS = 1 << 20, LARGE_FLEET_JOBS = 2000, HALVINGS = 60 };

static bool start_at_least(const struct fleet *fleet, struct arena *arena,
                           struct allocation *allocation, struct error *error)
{
    *allocation = (struct allocation){.power_w = NEW(arena, double, fleet->job_count),
                                      .loads_w = NEW(arena, double, fleet->limit_count),
                                      .bound = 1};
    if (arena->failed)
        return fail_memory(error);
    for (int job = 0; job < fleet->job_count; job++) {
        allocation->power_w[job] = fleet_job_least_w(&fleet->jobs[job]);
        fleet_charge(fleet, job, allocation->power_w[job], allocation->loads_w);
    }
    for (int i = 0; i < fleet->limit_count; i++)
        if (!power_fits(allocation->loads_w[i], fleet->limits[i].power_w))
            return refuse(error, "the jobs do not fit the limit of %.60s", fleet->limits[i].name);
    return true;
}

static void allot(const struct fleet *fleet, int job, double power_w, struct allocation *allocation)
{
    fleet_charge(fleet, job, power_w - allocation->power_w[job], allocation->loads_w);
    allocation->power_w[job] = power_w;
}

/* Takes back the power that only leads a job into a dip in its curve, and adds up what is kept. */
static void conclude(const struct fleet *fleet, struct allocation *allocation)
{
    double gpus = 0, worth = 0, kept_gpus = 0, kept_worth = 0;

    for (int i = 0; i < fleet->job_count; i++) {
        const struct fleet_job *job = &fleet->jobs[i];
        double useful_w = power_curve_useful_w(&job->curve, allocation->power_w[i]);

        allot(fleet, i, greater(useful_w, fleet_job_least_w(job)), allocation);
        double keeps = fleet_job_keeps(job, allocation->power_w[i]);
        gpus += job->gpus;
        kept_gpus += keeps * job->gpus;
        worth += fleet_job_worth(job);
        kept_worth += keeps * fleet_job_worth(job);
    }
    allocation->throughput = gpus > 0 ? kept_gpus / gpus : 1;
    allocation->weighted = gpus > 0 ? kept_worth / worth : 1;
    allocation->bound = clamp(allocation->bound, allocation->weighted, 1);
}

struct allocator {
    const struct fleet *fleet;
    struct ladders ladders;
    struct branching *search;
    struct stance *stances;
};

static double improve(struct allocator *allocator, int limit, long visits,
                      struct allocation *allocation)
{
    const struct fleet *fleet = allocator->fleet;
    const struct ladders *ladders = &allocator->ladders;
    double spare_w = INFINITY;

    for (int i = limit; i != NO_LIMIT; i = fleet->limits[i].parent)
        spare_w = lesser(spare_w, fleet->limits[i].power_w - allocation->loads_w[i]);
    double bound = branching_improve(allocator->search, limit, allocation->loads_w[limit] + spare_w,
                                     visits, allocator->stances);

    for (int m = 0; m < ladders->members[limit].count; m++) {
        int job = ladders->members[limit].jobs[m];
        allot(fleet, job, allocator->stances[job].power_w, allocation);
    }
    return bound;
}

bool fleet_allocate(const struct fleet *fleet, struct arena *arena, struct allocation *allocation,
                    struct error *error)
{
    SCRATCH(scratch);
    struct allocator allocator = {fleet, .stances = NEW(&scratch, struct stance, fleet->job_count)};
    const struct ladders *ladders = &allocator.ladders;

    if (!start_at_least(fleet, arena, allocation, error))
        return false;
    if (!ladders_build(fleet, &scratch, &allocator.ladders))
        return fail_memory(error);
    allocator.search = branching_create(fleet, ladders, &scratch);
    if (scratch.failed)
        return fail_memory(error);
    for (int job = 0; job < fleet->job_count; job++)
        allocator.stances[job] = (struct stance){ladders->whole[job].low, allocation->power_w[job]};

    int visits = fleet->job_count < LARGE_FLEET_JOBS ? VISITS : LARGE_FLEET_VISITS;
    improve(&allocator, SITE, 0, allocation);
    for (int limit = fleet->limit_count - 1; limit > SITE; limit--) {
        double share = ladders->steps[limit].count / (ladders->steps[SITE].count + 1.0);
        improve(&allocator, limit, lround(share * visits), allocation);
    }
    allocation->bound = improve(&allocator, SITE, visits, allocation);
    conclude(fleet, allocation);
    return true;
}

/* Lowers `most_w` to the highest level for each GPU at which these jobs fit. */
static void level_off(const struct fleet *fleet, struct members members, double limit_w,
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
    struct members *members = fleet_members(fleet, &scratch);
    double *most_w = NEW(&scratch, double, fleet->job_count);

    if (scratch.failed)
        return fail_memory(error);
    if (!start_at_least(fleet, arena, allocation, error))
        return false;
    for (int job = 0; job < fleet->job_count; job++)
        most_w[job] = power_curve_best(&fleet->jobs[job].curve).power_w;
    for (int i = fleet->limit_count - 1; i >= SITE; i--)
        level_off(fleet, members[i], fleet->limits[i].power_w, allocation->power_w, most_w);
    for (int job = 0; job < fleet->job_count; job++)
        allot(fleet, job, most_w[job], allocation);
    conclude(fleet, allocation);
    return true;
}
