/*
 * What a node and its site's coordinator tell each other. Each power here is one GPU's power limit,
 * unless it says otherwise.
 *
 * A grant answers one report, and its lifetime runs from when that was sent, by the node's own
 * clock. So no clocks need agree, and a grant that is held up on its way does not last any longer.
 */
#pragma once

#include "daemon/client/requests.h"

enum { NODE_GPUS_MAX = 32, NODE_NAME_SIZE = 64, JOB_NAME_SIZE = 64, POD_NAME_SIZE = 128 };

#define LIFETIME_MIN_S 1
#define LIFETIME_MAX_S 600

/* Merges in the claims from another of the job's GPUs or nodes. Any one curve serves for all. */
void job_claims_merge(struct job_claims *all, const struct job_claims *more);

struct node_job {
    char name[JOB_NAME_SIZE]; /* the same on all of its nodes, and without blanks */
    struct job_claims claims;
    char pod[POD_NAME_SIZE]; /* that it has on this node, or empty */
};

struct node_gpu {
    int job; /* an index into the report's jobs; -1 for none */
    int least_w, top_w;
    int ceiling_w;  /* the most that its limit is, or can become without another grant */
    double power_w; /* drawn; NAN if that is unknown or stale */
    bool at_limit;  /* its limit has held it back since the last report */
    bool stuck;     /* its limit cannot be changed */
    double mean_w;  /* over about the last second, by its energy counter; 0 if that is unknown */
};

static inline double node_gpu_mean_w(const struct node_gpu *gpu)
{
    return gpu->mean_w > 0 ? gpu->mean_w : gpu->power_w;
}

/* Grants are ordered by the revision at which their leader took over, and then by serial number. */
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
    long incarnation; /* these two are copied from the report */
    double sent_s;
    double lifetime_s;
    int gpu_count;
    int limit_w[NODE_GPUS_MAX];
    bool pause[NODE_GPUS_MAX];
};

/* Whether a name may be in a NATS subject: letters, digits, - and _, and for a node inner dots. */
bool is_site_name(const char *name);
bool is_node_name(const char *name);

/* A node reports every second, and at least five times in a grant's lifetime. */
static inline double report_period_s(double lifetime_s)
{
    return lifetime_s > 0 ? lesser(1, lifetime_s / 5) : 1;
}

/* The grant that one GPU holds. */
struct held_grant {
    int granted_w, safe_w;
    double expires_s;
    bool pause;
};

/* The GPU's limit once its grant expires, and after any restart of the daemon. */
static inline int held_fallback_w(const struct held_grant *grant)
{
    return min_int(grant->granted_w, grant->safe_w);
}

static inline int held_limit_w(const struct held_grant *grant, double now_s)
{
    return now_s < grant->expires_s ? grant->granted_w : held_fallback_w(grant);
}

/* A pause ends with its grant, so no job waits for a coordinator that has gone. */
static inline bool held_grant_pauses(const struct held_grant *grant, double now_s)
{
    return grant->pause && now_s < grant->expires_s;
}

/* Initialise the incarnation, the count, and an expired grant at each GPU's stored fallback. */
struct held_grants {
    long incarnation;
    struct grant_id taken;
    double taken_s, lifetime_s;
    int count;
    struct held_grant items[NODE_GPUS_MAX];
};

/* Returns whether the grant was accepted. */
bool held_grants_accept(struct held_grants *held, const struct grant *grant, double now_s);
