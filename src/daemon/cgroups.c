#include "daemon/cgroups.h"

#include <stdint.h>
#include <stdlib.h>

#include "base/text.h"

/*
 * Version 1 has /slurm/uid_1000/job_42/step_0, and version 2 slurmstepd.scope/job_42/step_0. Under
 * their own systemd, users choose the names themselves.
 */
long slurm_id_in_cgroups(const char *cgroups)
{
    if (strstr(cgroups, "/user@"))
        return 0;
    for (const char *at = cgroups; (at = strstr(at, "slurm")); at++) {
        const char *job = memmem(at, strcspn(at, "\n"), "/job_", strlen("/job_"));
        char *end;

        if (!job || !is_digit(job[strlen("/job_")]))
            continue;
        unsigned long id = strtoul(job + strlen("/job_"), &end, 10);
        if (id <= UINT32_MAX && strchr("/\n", *end))
            return (long)id;
    }
    return 0;
}

/*
 * The cgroupfs driver has /kubepods/burstable/podUID/, and systemd's
 * kubepods-burstable-podUID.slice with _ for each -. From another pod, the path may begin as late
 * as that. A static pod's UID is a hash without dashes.
 */
struct pod pod_in_cgroups(const char *cgroups)
{
    enum { HASH_LENGTH = 32 };
    struct pod pod = {""};

    if (strstr(cgroups, "/user@"))
        return pod;
    for (const char *at = cgroups; (at = strstr(at, "pod")); at++) {
        const char *uid = at + strlen("pod");
        size_t length = strspn(uid, "0123456789abcdef-_");

        if (at == cgroups || !strchr("/-", at[-1]) || !strchr("/.:\n", uid[length]) ||
            (length != HASH_LENGTH && length != sizeof pod.uid - 1))
            continue;
        memcpy(pod.uid, uid, length);
        for (char *mark = pod.uid; (mark = strchr(mark, '_'));)
            *mark = '-';
        break;
    }
    return pod;
}
