/*
 * Of a job's process, only `status` and `cgroup` are read. It writes its own environment, and
 * reading that waits for its memory map, which a hung GPU can hold for ever.
 */
#include "daemon/processes.h"

#include <fcntl.h>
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
static bool process_find_user(pid_t pid, uid_t *user)
{
    static const char heading[] = "\nUid:\t";
    char status[PAGE_BYTES];

    read_proc(pid, "status", status);
    const char *real = strstr(status, heading);
    if (real)
        *user = (uid_t)strtoul(real + strlen(heading), NULL, 10);
    return real;
}

static struct owner owner_in_cgroups(uid_t user, const char *cgroups)
{
    struct slurm_job job = slurm_job_in_cgroups(cgroups, CGROUP_MOUNT);

    return (struct owner){user, job.id, job.sluid};
}

struct owner process_owner(pid_t pid, uid_t user)
{
    char cgroups[PAGE_BYTES];

    read_proc(pid, "cgroup", cgroups);
    return owner_in_cgroups(user, cgroups);
}

enum { TRIES_MAX = 3 };

static void add_process(struct gpu_processes *processes, pid_t pid, uid_t user)
{
    char cgroups[PAGE_BYTES];

    read_proc(pid, "cgroup", cgroups);
    struct owner owner = owner_in_cgroups(user, cgroups);

    if (processes->count++ == 0) {
        processes->first = owner;
        processes->pod = pod_in_cgroups(cgroups);
        pod_find_name(&processes->pod, POD_LOGS);
    }
    processes->several_owners |= !owner_equal(owner, processes->first);
    processes->several_users |= owner.user != processes->first.user;
}

static void add_processes(const struct device *device, bool graphics,
                          struct gpu_processes *processes)
{
    struct error *doubt = &processes->doubt;
    pid_t pids[GPU_PROCESSES_MAX];
    int count;

    device_list_processes(device, graphics, pids, &count, doubt);
    for (int i = 0; i < count; i++) {
        pid_t pid = pids[i];
        uid_t user;

        if (!process_find_user(pid, &user))
            error_set(doubt, false,
                      "process %d cannot be seen (wattshedd must see the host's processes)",
                      (int)pid);
        else if (!graphics || user >= FIRST_REGULAR_UID)
            add_process(processes, pid, user);
    }
}

/* A process may end before /proc is read. It is then gone from the next list, so this retries. */
void processes_find(const struct device *device, double now_s, struct gpu_processes *processes)
{
    int tries = 0;

    do {
        *processes = (struct gpu_processes){.seen_s = now_s};
        add_processes(device, false, processes);
        add_processes(device, true, processes);
    } while (*processes->doubt.text && ++tries < TRIES_MAX);
}

bool processes_allow(const struct gpu_processes *processes, uid_t user, bool trusted,
                     struct error *error)
{
    if (processes->several_users || (processes->count && processes->first.user != user))
        return fail(error, "another user's process is running on the GPU");
    return trusted || !*processes->doubt.text ||
           fail(error, "wattshedd cannot tell who is using the GPU: %s", processes->doubt.text);
}
