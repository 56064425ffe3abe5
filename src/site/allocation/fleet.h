/* A site's jobs, the nested limits on their power, and whether they fit. */
#pragma once

#include "plan/power_curve.h"

/* The first limit is the site's budget, and holds all the others. */
enum { SITE = 0, NO_LIMIT = -1, NESTING_MAX = 8 };

struct fleet_limit {
    const char *name;
    double power_w;
    int parent; /* an earlier limit; NO_LIMIT for the site */
};

struct fleet_job {
    const char *name;
    int gpus;
    struct power_curve curve; /* with some throughput above zero */
    double weight;            /* of each of its GPUs, above zero */
    double floor;             /* the share of its best throughput that it must keep */
    int limit;                /* the innermost that holds it */
};

struct fleet {
    struct fleet_job *jobs;
    struct fleet_limit *limits;
    int job_count, limit_count;
};

/* Whether a sum of powers is within a limit, allowing for rounding. */
static inline bool power_fits(double power_w, double limit_w)
{
    return power_w <= limit_w * (1 + 1e-12);
}

/* The job's weight in the objective. */
static inline double fleet_job_weight(const struct fleet_job *job)
{
    return job->weight * job->gpus;
}

/* The power of its lowest point, or of its floor. */
double fleet_job_least_w(const struct fleet_job *job);

/* Its throughput as a share of its best. */
double fleet_job_throughput(const struct fleet_job *job, double power_w);

/* Adds a change in a job's power to the load of every limit that holds the job. */
void fleet_add_load(const struct fleet *fleet, int job, double change_w, double *loads_w);

/* The jobs that a limit holds, at any depth. */
struct job_set {
    int *jobs;
    int count;
};

/* One list for each limit, or NULL if memory runs out. */
struct job_set *fleet_job_sets(const struct fleet *fleet, struct arena *arena);

struct shortfall {
    double *needs_w; /* by limit: the sum of its jobs' lowest powers */
    double short_w;  /* the least that must be shed for every limit to hold; 0 if they do */
    bool *paused;    /* by job; resuming any one would break a limit */
    int paused_count;
    bool curable; /* pausing them is enough */
};

/*
 * Pauses the jobs with the least weight for each watt freed. A paused GPU draws `idle_w`; or if
 * that is NAN, the typical share of its job's highest power.
 */
bool shortfall_find(const struct fleet *fleet, double idle_w, struct arena *arena,
                    struct shortfall *shortfall, struct error *error);
