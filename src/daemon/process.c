/*
 * Only `status` and `cgroup` are read. A process writes its own environment, and reading that waits
 * for its memory map, which a sick GPU can hold for ever.
 */
#include "daemon/process.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

enum { PAGE_BYTES = 4096 };

/* The text is empty if there is no such process. */
static void read_proc(pid_t pid, const char *name, char text[static PAGE_BYTES])
{
    char path[64];

    text_format(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, text, PAGE_BYTES - 1);
    text[size > 0 ? size : 0] = '\0';
    if (file >= 0)
        close(file);
}

/* The kernel escapes a newline in a process's name, so a name cannot pass for a field. */
bool process_find_user(pid_t pid, uid_t *user)
{
    static const char heading[] = "\nUid:\t";
    char status[PAGE_BYTES];

    read_proc(pid, "status", status);
    const char *real = strstr(status, heading);
    if (real)
        *user = (uid_t)strtoul(real + strlen(heading), NULL, 10);
    return real;
}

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

long process_slurm_id(pid_t pid)
{
    char cgroups[PAGE_BYTES];

    read_proc(pid, "cgroup", cgroups);
    return slurm_id_in_cgroups(cgroups);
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

struct pod process_pod(pid_t pid)
{
    char cgroups[PAGE_BYTES];

    read_proc(pid, "cgroup", cgroups);
    return pod_in_cgroups(cgroups);
}
