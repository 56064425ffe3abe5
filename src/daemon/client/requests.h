/*
 * All that a client can ask of the daemon. Nothing in it names a file.
 *
 *   lease {gpu}            and then, on the same connection:
 *     clock {core_mhz}, memory {memory_mhz}, limit {limit_w}
 *     beat                 to show that the client is alive
 *     claims {run, claims} under a power cap, as in a site; the answer holds that cap
 *   status
 *   host                   the energy of the CPUs and the memory, as it was last counted
 *   reset {gpu}            ends its lease, and may begin or end a Slurm job there
 *   saving {gpu, added_j, added_margin_j}
 *                          what the caller's job has saved since it last said
 *
 * Each but a beat is answered, in order, with done or trouble. When the daemon ends a lease by
 * itself, it sends a trouble that answers nothing, and closes the connection.
 */
#pragma once

#include "base/host_count.h"
#include "base/message.h"
#include "base/stats.h"
#include "plan/power_curve.h"
#include "policy/gpu_settings.h"

enum { DAEMON_MESSAGE_LIMIT = 4096, STATUS_MESSAGE_LIMIT = 1 << 20 };

json_t *message_lease(const char *uuid);
const char *read_gpu(const json_t *message); /* of a lease, a reset or a saving */

struct lease_terms {
    double silence_s; /* without a request or a beat, after which it ends */
    bool restarts;    /* if the daemon stops, another may take its place */
    bool in_site;     /* so it takes claims */
};

/* The reply to a lease request. What it does not say is read as 0. */
json_t *message_leased(struct setting_range range, struct lease_terms terms);
struct setting_range read_setting_range(const json_t *message);
struct lease_terms read_lease_terms(const json_t *message);

json_t *message_limit(int limit_w); /* 0 restores the one that was found */
int read_limit(const json_t *message);

json_t *message_clock(int core_mhz); /* 0 unlocks */
int read_clock(const json_t *message);

json_t *message_memory(int memory_mhz); /* 0 unlocks */
int read_memory(const json_t *message);

/* The refusal of a clock that somebody has locked. The rest of the lease is still of use. */
json_t *message_locked_by_hand(const char *text);
bool read_locked_by_hand(const json_t *message);

/* A clock that will be set once the GPU has shown that nobody has locked it. Ask again to know. */
json_t *message_deferred(void);
bool read_deferred(const json_t *message);

/* The reply to a request that a newer one has replaced. */
json_t *message_superseded(void);

json_t *message_lease_ended(const char *text, bool may_ask_again);
bool read_lease_ended(const json_t *message, bool *may_ask_again);

struct reset {
    const char *gpu;          /* its UUID, or its index as text */
    long ended_job, next_job; /* Slurm's ids, or 0 */
    long next_user;
};

json_t *message_reset(const struct reset *reset);
bool read_reset(const json_t *message, struct reset *reset);

json_t *message_saving(const char *uuid, struct estimate added_j);
struct estimate read_saving(const json_t *message); /* each NAN if absent or malformed */

/* The reply to a host request. */
json_t *message_host_count(struct host_count count);
bool read_host_count(const json_t *message, struct host_count *count);

/* A GPU's trouble in a status, until the daemon knows which GPU it is. */
#define GPU_OPENING "it is being opened"

/* The reply to a status or a reset request. It takes over `result`, which a reader borrows. */
json_t *message_result(json_t *result);
json_t *read_result(const json_t *message);

enum { JOB_POINTS_MAX = 10, GPU_MAX_W = 100000 };

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

/* A job's claims are what it tells the site about itself. A zeroed one says nothing. */
struct job_claims {
    bool pausable, paused;
    int point_count; /* of throughput, in any unit, against the limit of each of its GPUs */
    struct power_point points[JOB_POINTS_MAX];
    double stop_s; /* the longest that it takes to pause, at full speed; 0 if unknown */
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
