#include "daemon/cgroups.h"

#include <fcntl.h>
#include <glob.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

/* The job id at the start of a text, if that ends there or with one of `ends`; otherwise 0. */
static long read_slurm_id(const char *text, const char *ends)
{
    char *end;
    unsigned long id = strtoul(text, &end, 10);

    return is_digit(*text) && id <= UINT32_MAX && strchr(ends, *end) ? (long)id : 0;
}

/*
 * Version 1 has /slurm/uid_1000/job_42/step_0, and version 2 slurmstepd.scope/job_42/step_0.
 */
static long find_slurm_id(const char *cgroups)
{
    for (const char *at = cgroups; (at = strstr(at, "slurm")); at++) {
        const char *job = memmem(at, strcspn(at, "\n"), "/job_", strlen("/job_"));
        long id = job ? read_slurm_id(job + strlen("/job_"), "/\n") : 0;

        if (id)
            return id;
    }
    return 0;
}

static long read_slurmstepd_title(const char *pid)
{
    static const char start[] = "slurmstepd: [";
    char path[64], title[64] = "";

    text_format(path, sizeof path, "/proc/%s/cmdline", pid);
    FILE *file = fopen(path, "re");
    bool is_stepd = file && fgets(title, sizeof title, file) && text_starts_with(title, start);

    if (file)
        fclose(file);
    return is_stepd ? read_slurm_id(title + strlen(start), ".") : 0;
}

/* A step's slurmstepd has a group of its own beside the user's, and its title holds the job's id.
 */
static long ask_slurmstepd(const char *mount, const char *step, int length)
{
    struct path path;
    char pid[16];
    long id = 0;

    text_format(path.text, sizeof path.text, "%s%.*s/slurm/cgroup.procs", mount, length, step);
    FILE *pids = fopen(path.text, "re");
    if (!pids)
        return 0;
    while (!id && fscanf(pids, " %15[0-9]", pid) == 1)
        id = read_slurmstepd_title(pid);
    fclose(pids);
    return id;
}

static bool is_sluid(const char *name)
{
    size_t length = 1 + strspn(name + (*name == 's'), "0123456789ABCDEFGHJKMNPQRSTVWXYZ");

    return *name == 's' && length == sizeof(struct sluid) - 1 && strchr("/\n", name[length]);
}

/*
 * With a SLUID, the path is like /system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0.
 * Under their own systemd, users choose the names themselves.
 */
struct slurm_job slurm_job_in_cgroups(const char *cgroups, const char *mount)
{
    static const char scope[] = "slurmstepd.scope/";
    const char *line = strstr(cgroups, "0::/"), *name = line ? strstr(line, scope) : NULL;
    struct slurm_job job = {0};

    if (strstr(cgroups, "/user@"))
        return job;
    if (!name || !is_sluid(name + strlen(scope)))
        return (struct slurm_job){.id = find_slurm_id(cgroups)};
    name += strlen(scope);

    const char *step = line + strlen("0::"), *end = name + sizeof job.sluid - 1;
    if (*end == '/')
        job.id = ask_slurmstepd(mount, step, (int)(end + 1 + strcspn(end + 1, "/\n") - step));
    if (!job.id)
        memcpy(job.sluid.text, name, sizeof job.sluid - 1);
    return job;
}

/*
 * The cgroupfs driver has /kubepods/burstable/podUID/, and systemd's
 * kubepods-burstable-podUID.slice with _ for each -. From another pod, the path may begin as late
 * as that. A static pod's UID is a hash without dashes.
 */
struct pod pod_in_cgroups(const char *cgroups)
{
    enum { HASH_LENGTH = 32 };
    struct pod pod = {0};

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

/* The folder is NAMESPACE_NAME_UID, and no part of that has an underscore. */
void pod_find_name(struct pod *pod, const char *logs)
{
    struct path pattern;
    glob_t found;

    TEXT_COPY(pod->name, pod->uid);
    if (!*pod->uid ||
        !text_format(pattern.text, sizeof pattern.text, "%s/*_*_%s", logs, pod->uid) ||
        glob(pattern.text, GLOB_NOSORT, NULL, &found) != 0)
        return;

    char *folder = strrchr(found.gl_pathv[0], '/') + 1;
    *strrchr(folder, '_') = '\0';
    *strchr(folder, '_') = '/';
    TEXT_COPY(pod->name, folder);
    text_make_printable(pod->name);
    globfree(&found);
}

/*
 * Version 2 has one hierarchy, at the mount or beside those of version 1. Of the latter, only these
 * track a job's processes, so the job's limits on memory and devices go on applying.
 */
void leave_cgroups(const char *mount)
{
    static const char *const hierarchies[] = {".", "unified", "freezer", "pids", "systemd"};

    for (int i = 0; i < COUNT_OF(hierarchies); i++) {
        struct path path;

        text_format(path.text, sizeof path.text, "%s/%s/cgroup.procs", mount, hierarchies[i]);
        int root = open(path.text, O_WRONLY | O_CLOEXEC);
        if (root < 0)
            continue;
        dprintf(root, "%d\n", (int)getpid());
        close(root);
    }
}
