/*
 * The allocator knows only the one limit that holds all of a job, so a job on several racks may
 * overfill one of them. The jobs there then give up the same fraction of their power above their
 * minimum. Surplus power is handed out too, so that a job whose demand rises is not held back.
 */
#include "site/sharing.h"

#include <math.h>
#include <string.h>

#include "site/allocation/allocation.h"

enum { SURPLUS_ROUNDS = 3 };

struct sharer {
    struct site_job *jobs;
    int count;
    const struct site *site;
    const double *limits_w;
    double *least_w, *loads_w; /* by limit, fixed loads included */
};

static void describe_job(const struct site_job *job, struct power_point *points,
                         struct fleet_job *described)
{
    for (int i = 0; i < job->curve.count; i++)
        points[i] =
            (struct power_point){job->gpus * job->points[i].power_w, job->points[i].throughput};
    *described = (struct fleet_job){job->name,        job->gpus,       {points, job->curve.count},
                                    job->term.weight, job->term.floor, job->limit};
}

/* Raises each limit to its jobs' minimum need, and returns whether none had to be raised. */
static bool make_room(struct fleet *fleet, const double *free_w, double *needs_w)
{
    bool fits = true;

    memset(needs_w, 0, fleet->limit_count * sizeof *needs_w);
    for (int job = 0; job < fleet->job_count; job++)
        fleet_add_load(fleet, job, fleet_job_least_w(&fleet->jobs[job]), needs_w);
    for (int i = 0; i < fleet->limit_count; i++) {
        fleet->limits[i].power_w = greater(free_w[i], needs_w[i]);
        fits &= needs_w[i] <= greater(free_w[i], 0);
    }
    return fits;
}

static bool allocate(const struct sharer *sharer, const double *fixed_w, struct error *error)
{
    SCRATCH(scratch);
    const struct site *site = sharer->site;
    struct fleet fleet = {NEW(&scratch, struct fleet_job, sharer->count),
                          CLONE(&scratch, site->limits, site->limit_count), sharer->count,
                          site->limit_count};
    struct power_point *points =
        NEW(&scratch, struct power_point, sharer->count * DEMAND_POINTS_MAX);
    double *free_w = NEW(&scratch, double, site->limit_count);
    double *needs_w = NEW(&scratch, double, site->limit_count);
    struct allocation allocation;

    if (scratch.failed)
        return fail_memory(error);
    for (int i = 0; i < site->limit_count; i++)
        free_w[i] = sharer->limits_w[i] - fixed_w[i];
    for (long i = 0; i < sharer->count; i++)
        describe_job(&sharer->jobs[i], points + i * DEMAND_POINTS_MAX, &fleet.jobs[i]);
    if (!make_room(&fleet, free_w, needs_w)) {
        for (int i = 0; i < sharer->count; i++)
            fleet.jobs[i].floor = 0;
        make_room(&fleet, free_w, needs_w);
    }
    if (!fleet_allocate(&fleet, &scratch, &allocation, error))
        return false;
    for (int i = 0; i < sharer->count; i++) {
        struct site_job *job = &sharer->jobs[i];
        job->share_w = max_int((int)(allocation.power_w[i] / job->gpus + 1e-9), job->least_w);
    }
    return true;
}

static void load_shares(const struct sharer *sharer)
{
    memcpy(sharer->loads_w, sharer->least_w, sharer->site->limit_count * sizeof *sharer->loads_w);
    for (const struct site_job *job = sharer->jobs; job < sharer->jobs + sharer->count; job++)
        job_add_load(job, sharer->site, job->share_w - job->least_w, sharer->loads_w);
}

static void trim_to_racks(const struct sharer *sharer)
{
    const struct site *site = sharer->site;

    load_shares(sharer);
    for (struct site_job *job = sharer->jobs; job < sharer->jobs + sharer->count; job++) {
        double kept = 1;

        for (const struct job_gpu *member = job->members; member; member = member->next)
            FOR_LIMITS_OF_NODE(site, member->node, i)
                if (sharer->loads_w[i] > greater(sharer->limits_w[i], sharer->least_w[i]))
                    kept = lesser(kept, greater(sharer->limits_w[i] - sharer->least_w[i], 0) /
                                            (sharer->loads_w[i] - sharer->least_w[i]));
        job->share_w = job->least_w + (int)(kept * (job->share_w - job->least_w));
    }
}

static void try_raise(const struct sharer *sharer, struct site_job *job, int more_w)
{
    job_add_load(job, sharer->site, more_w, sharer->loads_w);
    if (job_fits(job, sharer->site, sharer->loads_w, sharer->limits_w))
        job->share_w += more_w;
    else
        job_add_load(job, sharer->site, -more_w, sharer->loads_w);
}

static void raise_up_to(const struct sharer *sharer, struct site_job *job, int goal_w)
{
    for (int more_w = goal_w - job->share_w; more_w > 0 && job->share_w < goal_w; more_w /= 2)
        try_raise(sharer, job, min_int(more_w, goal_w - job->share_w));
}

/* Each job gets the same fraction of what it lacks of its goal, unless its rack is full. */
static void share_surplus(const struct sharer *sharer)
{
    struct site_job *end = sharer->jobs + sharer->count;
    double lacking_w = 0;

    for (const struct site_job *job = sharer->jobs; job < end; job++)
        lacking_w += job->gpus * (job->goal_w - job->share_w);

    double part =
        lesser((sharer->limits_w[SITE] - sharer->loads_w[SITE]) / greater(lacking_w, 1), 1);
    for (struct site_job *job = sharer->jobs; job < end; job++) {
        int due_w = job->share_w + (int)(part * (job->goal_w - job->share_w));

        raise_up_to(sharer, job, due_w);
        if (job->share_w < due_w)
            job->goal_w = job->share_w;
    }
}

/* Rounding has left each job under a watt short, which those with a floor get back first. */
static void hand_out_surplus(const struct sharer *sharer)
{
    load_shares(sharer);
    for (struct site_job *job = sharer->jobs; job < sharer->jobs + sharer->count; job++) {
        job->goal_w = job->top_w;
        if (job_throughput(job, job->share_w) < job->term.floor)
            try_raise(sharer, job, 1);
    }
    for (int round = 0; round < SURPLUS_ROUNDS; round++)
        share_surplus(sharer);
}

/* The fraction of the planned reductions that must happen now for every limit to hold. */
static double find_required_cut(const struct sharer *sharer, double *taken_w)
{
    const struct site *site = sharer->site;
    double required = 0;

    memcpy(sharer->loads_w, sharer->least_w, site->limit_count * sizeof *sharer->loads_w);
    for (const struct site_job *job = sharer->jobs; job < sharer->jobs + sharer->count; job++) {
        job_add_load(job, site, job->held_w - job->least_w, sharer->loads_w);
        job_add_load(job, site, max_int(job->held_w - job->share_w, 0), taken_w);
    }
    for (int i = 0; i < site->limit_count; i++)
        if (taken_w[i] > 0)
            required = greater(required, (sharer->loads_w[i] - sharer->limits_w[i]) / taken_w[i]);
    return required;
}

/*
 * Limits are lowered before others are raised, so moving much power at once shows at the meter as a
 * dip. So only `swap_w` is taken beyond what the limits require, and any spare power goes to the
 * jobs that are below their goals.
 */
static void limit_swap(const struct sharer *sharer, double swap_w, double *taken_w)
{
    struct site_job *end = sharer->jobs + sharer->count;
    double required = find_required_cut(sharer, taken_w);
    double taken = lesser(required + swap_w / greater(taken_w[SITE], swap_w), 1);

    for (struct site_job *job = sharer->jobs; job < end; job++) {
        job->goal_w = job->share_w;
        job->share_w = job->held_w - (int)ceil(taken * max_int(job->held_w - job->goal_w, 0));
    }
    load_shares(sharer);
    for (struct site_job *job = sharer->jobs; job < end; job++)
        raise_up_to(sharer, job, job->goal_w);
}

bool share_out(struct job_list *list, const struct site *site, const double *limits_w,
               double swap_w, bool *broke_floors, struct error *error)
{
    SCRATCH(scratch);
    struct sharer sharer = {list->jobs,
                            list->names.count,
                            site,
                            limits_w,
                            CLONE(&scratch, list->fixed_w, site->limit_count),
                            NEW(&scratch, double, site->limit_count)};
    struct site_job *end = sharer.jobs + sharer.count;
    double *spare_w = NEW(&scratch, double, site->limit_count);

    if (scratch.failed)
        return fail_memory(error);
    for (struct site_job *job = sharer.jobs; job < end; job++) {
        job->share_w = job->least_w;
        job_add_load(job, site, job->least_w, sharer.least_w);
    }
    if (sharer.least_w[SITE] <= limits_w[SITE] && sharer.count > 0) {
        if (!allocate(&sharer, list->fixed_w, error))
            return false;
        trim_to_racks(&sharer);
        hand_out_surplus(&sharer);
        if (isfinite(swap_w))
            limit_swap(&sharer, swap_w, spare_w);
    }
    *broke_floors = false;
    for (const struct site_job *job = sharer.jobs; job < end; job++)
        *broke_floors |= job_throughput(job, job->share_w + 1) < job->term.floor;
    return true;
}
