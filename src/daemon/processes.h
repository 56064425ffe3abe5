/* Whose processes are running on a GPU, as the driver and the kernel tell it. */
#pragma once

#include <string.h>
#include <sys/types.h>

#include "base/phrase.h"
#include "daemon/cgroups.h"
#include "gpu/device.h"

/* What energy is charged to. Outside Slurm, all of a user's processes count as one job. */
struct owner {
    uid_t user;
    long slurm_id;      /* or 0 */
    struct sluid sluid; /* only for a job whose id cannot be found */
};

static inline bool owner_equal(struct owner a, struct owner b)
{
    return a.user == b.user && a.slurm_id == b.slurm_id && strcmp(a.sluid.text, b.sluid.text) == 0;
}

/* What Slurm calls the job. It is empty outside Slurm. */
static inline struct phrase owner_job(struct owner owner)
{
    return owner.slurm_id ? phrase_format("%ld", owner.slurm_id)
                          : phrase_format("%s", owner.sluid.text);
}

/* With the Slurm job whose control group holds the process, if there is one. */
struct owner process_owner(pid_t pid, uid_t user);

struct gpu_processes {
    double seen_s; /* when the search began */
    int count;
    struct owner first;
    struct pod pod; /* of the first */
    bool several_owners, several_users;
    struct error doubt; /* why there may be others; empty if there are none */
};

void processes_find(const struct device *device, double now_s, struct gpu_processes *processes);

/* Fails if another user is on the GPU, or if that cannot be told and `user` is not `trusted`. */
bool processes_allow(const struct gpu_processes *processes, uid_t user, bool trusted,
                     struct error *error);
