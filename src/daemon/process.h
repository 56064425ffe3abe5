/* What the kernel says of other processes. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "daemon/cgroups.h"

/* What energy is charged to. Outside Slurm, all of a user's processes count as one job. */
struct owner {
    uid_t user;
    long slurm_id; /* or 0 */
};

static inline bool owner_equal(struct owner a, struct owner b)
{
    return a.user == b.user && a.slurm_id == b.slurm_id;
}

/* Fails for a process that has ended, or that this one cannot see. */
bool process_find_user(pid_t pid, uid_t *user);

/* The job whose control group holds the process, or 0. */
long process_slurm_id(pid_t pid);

/* Likewise the Kubernetes pod. */
struct pod process_pod(pid_t pid);
