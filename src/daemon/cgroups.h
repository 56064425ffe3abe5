/* What the text of /proc/PID/cgroup says of the job that a process belongs to. */
#pragma once

/* 0 outside Slurm. */
long slurm_id_in_cgroups(const char *cgroups);

struct pod {
    char uid[sizeof "01234567-89ab-cdef-0123-456789abcdef"]; /* or empty */
};

struct pod pod_in_cgroups(const char *cgroups);
