/* The jobs on a live site at one moment, gathered from its nodes' reports. */
#pragma once

#include "site/node_state.h"
#include "site/site.h"

/* One of a job's GPUs. */
struct seat {
    int node, gpu;
    struct seat *next;
};

/* What a job has given up since it was first seen. */
struct throughput_loss {
    double seen_s;
    double lost_s;   /* of work at its best speed, predicted from its curve */
    double event_s;  /* the part of that while the target was below the budget */
    double excess_j; /* drawn above its share: what only observing has not capped */
};

/* Watts are those of each of its GPUs, which all move together. */
struct site_job {
    const char *name;
    bool idle; /* a node's GPUs that have no job */
    struct job_term term;
    struct job_claims claims;
    struct seat *seats;
    int gpus, limit;
    int least_w, top_w, demand_w;
    int held_w;     /* the lowest of its grants */
    double power_w; /* the mean that was drawn; NAN if unknown */

    struct power_curve curve;
    struct power_point points[DEMAND_POINTS_MAX];
    int share_w, goal_w; /* what it gets, and what it is on its way to */
    bool pause;
    struct throughput_loss throughput_loss;
};

/* A zeroed roll is empty. */
struct roll {
    struct arena arena;
    struct names names;
    struct site_job *jobs; /* one for each name */
    double *fixed_w;       /* by limit: all that is no seat of a job's */
};

/* Only the GPUs of the nodes that are `movable` get seats, unless they are stuck. */
bool roll_call(struct roll *roll, const struct site *site, const struct tab *tabs,
               const bool *movable, const struct job_terms *terms, struct error *error);
void roll_free(struct roll *roll);

/* Adds so much for each of a job's GPUs to the limits that hold it. */
void job_charge(const struct site_job *job, const struct site *site, double each_w,
                double *loads_w);

/* Whether none of those limits is below its load. */
bool job_fits(const struct site_job *job, const struct site *site, const double *loads_w,
              const double *limits_w);

static inline double job_keeps(const struct site_job *job, double limit_w)
{
    return power_curve_at(&job->curve, limit_w) / power_curve_best(&job->curve).throughput;
}
