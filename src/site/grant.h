/*
 * What a node and its site's coordinator tell each other. Each watt here is one GPU's power limit,
 * unless it says otherwise.
 *
 * A grant answers one report, and its lifetime runs from when that was sent, by the node's own
 * clock. So no clocks need agree, and a grant that is held up on its way does not last any longer.
 */
#pragma once

#include <stdbool.h>

#include "daemon/client/claims.h"

enum { NODE_GPUS_MAX = 32, NODE_NAME_SIZE = 64, JOB_NAME_SIZE = 64 };

#define LIFETIME_MIN_S 1
#define LIFETIME_MAX_S 600

/* Adds what another of the job's GPUs or nodes says. Any one's curve stands for all. */
void job_claims_merge(struct job_claims *all, const struct job_claims *more);

struct node_job {
    char name[JOB_NAME_SIZE]; /* the same on all of its nodes, and without blanks */
    struct job_claims claims;
};

struct node_gpu {
    int job; /* among the report's; -1 for none */
    int least_w, top_w;
    int ceiling_w;  /* the most that its limit is, or can become without another grant */
    double power_w; /* drawn; NAN if that is unknown or stale */
    bool pressing;  /* its limit has held it back since the last report */
    bool stuck;     /* its limit cannot be changed */
};

/* Grants are ordered by their leader's leader record revision, and then by their number. */
struct grant_id {
    long revision, serial;
};

struct node_report {
    long incarnation; /* random, and new each time that the daemon starts */
    double sent_s;
    struct grant_id taken; /* the latest in this incarnation, or zeros */
    double safe_w; /* for all its GPUs together; 0 if it only reports, and is never capped */
    bool simulated;
    int gpu_count, job_count;
    struct node_gpu gpus[NODE_GPUS_MAX];
    struct node_job jobs[NODE_GPUS_MAX];
};

struct grant {
    struct grant_id id;
    long incarnation; /* these two are the report's */
    double sent_s;
    double lifetime_s;
    int gpu_count;
    int limit_w[NODE_GPUS_MAX];
    bool pause[NODE_GPUS_MAX];
};

/* Whether a name may stand in a subject: letters, digits, - and _, and for a node inner dots. */
bool is_site_name(const char *name);
bool is_node_name(const char *name);

/* A node reports each second, and at least so often in a grant's lifetime. */
static inline double report_period_s(double lifetime_s)
{
    return lifetime_s > 0 ? lesser(1, lifetime_s / 5) : 1;
}
