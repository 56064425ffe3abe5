/*
 * What a job and its daemon tell each other under a lease whose terms say that the GPU has a power
 * cap, as in a site:
 *
 *   claims {run, claims}   answered by a done that holds the GPU's power cap
 */
#pragma once

#include "base/message.h"
#include "plan/power_curve.h"

enum { JOB_POINTS_MAX = 10, GPU_MAX_W = 100000 };

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

/* A job's claims are what it tells the site about itself. A zeroed one says nothing. */
struct job_claims {
    bool pausable, paused;
    int point_count; /* of throughput, in any unit, against the limit of each of its GPUs */
    struct power_point points[JOB_POINTS_MAX];
};

enum { RUN_NAME_SIZE = 24 };

/* What the job is told in return about one GPU. The limits are 0 if the GPU is not capped. */
struct power_cap {
    int limit_w, top_w;
    bool pause;
};

/* An object, for other messages to hold. */
json_t *json_of_claims(const struct job_claims *claims);
void read_claims(const json_t *fields, struct job_claims *claims);

/* `run` tells the job from its user's others, and is the same on all its nodes. */
json_t *message_claims(const char *run, const struct job_claims *claims);
const char *read_claims_request(const json_t *message, struct job_claims *claims); /* or NULL */

json_t *message_power_cap(struct power_cap power_cap);
struct power_cap read_power_cap(const json_t *message);
