#include "site/fleet.h"

double fleet_job_least_w(const struct fleet_job *job)
{
    double best = power_curve_best(&job->curve).throughput;

    return power_curve_power_for(&job->curve, job->floor * best);
}

double fleet_job_keeps(const struct fleet_job *job, double power_w)
{
    return power_curve_at(&job->curve, power_w) / power_curve_best(&job->curve).throughput;
}

void fleet_charge(const struct fleet *fleet, int job, double change_w, double *loads_w)
{
    for (int i = fleet->jobs[job].limit; i != NO_LIMIT; i = fleet->limits[i].parent)
        loads_w[i] += change_w;
}

struct members *fleet_members(const struct fleet *fleet, struct arena *arena)
{
    struct members *members = NEW(arena, struct members, fleet->limit_count);

    if (!members)
        return NULL;
    for (int job = 0; job < fleet->job_count; job++)
        for (int i = fleet->jobs[job].limit; i != NO_LIMIT; i = fleet->limits[i].parent)
            members[i].count++;
    for (int i = 0; i < fleet->limit_count; i++)
        members[i] = (struct members){NEW(arena, int, members[i].count), 0};
    if (arena->failed)
        return NULL;
    for (int job = 0; job < fleet->job_count; job++)
        for (int i = fleet->jobs[job].limit; i != NO_LIMIT; i = fleet->limits[i].parent)
            members[i].jobs[members[i].count++] = job;
    return members;
}
