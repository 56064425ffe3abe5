/* A live site's jobs, gathered from its nodes' reports, and the throughput that each has lost. */
#pragma once

#include "site/node_state.h"
#include "site/site.h"

/* One of a job's GPUs. */
struct job_gpu {
    int node, gpu;
    struct job_gpu *next;
};

/* What a job has given up since it was first seen. */
struct throughput_loss {
    double seen_s;
    double lost_s;   /* seconds of work at its best speed, predicted from its curve */
    double event_s;  /* the part of `lost_s` during grid events */
    double excess_j; /* drawn above its share, while the coordinator only observes */
};

/* Powers are per GPU. All of a job's GPUs have the same limit. */
struct site_job {
    const char *name;
    const char *pod; /* on its first node, or empty */
    bool idle;       /* a node's GPUs that have no job */
    struct job_term term;
    struct job_claims claims;
    struct job_gpu *members;
    int gpus, limit;
    int least_w, top_w, demand_w;
    int held_w;     /* the lowest of its grants */
    double power_w; /* the mean that was drawn; NAN if unknown */

    struct power_curve curve;
    struct power_point points[DEMAND_POINTS_MAX];
    int share_w, goal_w; /* its share now, and the share that it is moving towards */
    bool pause;
    double asked_for_s; /* how long it has been asked to pause already */
    bool ran_lately;    /* so `power_w` may be from before a pause */
    struct throughput_loss loss;
};

/* A zeroed list is empty. */
struct job_list {
    struct arena arena;
    struct names names;
    struct site_job *jobs; /* one for each name */
    double *fixed_w;       /* by limit: the load that belongs to no listed GPU */
};

struct job_sources {
    const struct site *site;
    const struct job_terms *terms;
    const struct node_state *states;
    const bool *movable;   /* by node */
    const double *other_w; /* by limit */
    double now_s;
};

/* Lists only the GPUs that are on movable nodes and are not stuck. */
bool job_list_build(struct job_list *list, const struct job_sources *sources, struct error *error);
void job_list_free(struct job_list *list);

/* Adds `each_w` for each of a job's GPUs to the loads of the limits that hold it. */
void job_add_load(const struct site_job *job, const struct site *site, double each_w,
                  double *loads_w);

/* Whether none of those limits is below its load. */
bool job_fits(const struct site_job *job, const struct site *site, const double *loads_w,
              const double *limits_w);

static inline double job_throughput(const struct site_job *job, double limit_w)
{
    return power_curve_at(&job->curve, limit_w) / power_curve_best(&job->curve).throughput;
}

enum { ENDED_JOBS_MAX = 64 };

/* The ended jobs that lost most. A job that returns continues from its entry here. */
struct ended_jobs {
    int count;
    struct ended_job {
        char name[JOB_NAME_SIZE];
        int gpus;
        bool assumed;
        struct throughput_loss loss;
    } items[ENDED_JOBS_MAX];
};

void throughput_loss_carry(const struct job_list *from, struct job_list *to,
                           struct ended_jobs *ended);

/* A job's speed follows its lowest GPU limit. An observer uses the share that it would grant. */
double job_limit_w(const struct site_job *job, const struct node_state *states, bool observing);

/* Adds what a job loses in some time, as it now stands. */
void job_add_loss(const struct site_job *job, const struct node_state *states, bool observing,
                  bool in_event, double seconds, struct throughput_loss *loss);

void throughput_loss_add(struct job_list *list, const struct node_state *states, bool observing,
                         bool in_event, double seconds);
