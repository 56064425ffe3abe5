/* Control groups: what the text of /proc/PID/cgroup says of a process's job, and leaving one. */
#pragma once

#define CGROUP_MOUNT "/sys/fs/cgroup"

/* From version 26.05, Slurm names a job's group by a SLUID, from which the id does not follow. */
struct sluid {
    char text[sizeof "sEKNKTV3WPV500"]; /* or empty */
};

/* It is zeroed outside Slurm, and has a SLUID only if its id cannot be found. */
struct slurm_job {
    long id;
    struct sluid sluid;
};

struct slurm_job slurm_job_in_cgroups(const char *cgroups, const char *mount);

struct pod {
    char uid[sizeof "01234567-89ab-cdef-0123-456789abcdef"]; /* or empty */
    char name[128];                                          /* empty until it is looked up */
};

struct pod pod_in_cgroups(const char *cgroups);

#define POD_LOGS "/var/log/pods"

/* Names a pod NAMESPACE/NAME, from its folder among the kubelet's logs; or else by its UID. */
void pod_find_name(struct pod *pod, const char *logs);

/*
 * Moves this process out of the groups by which a scheduler or systemd would kill it with its job.
 * Where the system does not allow that, it stays.
 */
void leave_cgroups(const char *mount);
