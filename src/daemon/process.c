/*
 * Only `status` and `cgroup` are read. A process writes its own environment, and reading that waits
 * for its memory map, which a sick GPU can hold for ever.
 */
#include "daemon/process.h"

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

long process_slurm_id(pid_t pid)
{
    char cgroups[PAGE_BYTES];

    read_proc(pid, "cgroup", cgroups);
    return slurm_id_in_cgroups(cgroups);
}

struct pod process_pod(pid_t pid)
{
    char cgroups[PAGE_BYTES];

    read_proc(pid, "cgroup", cgroups);
    return pod_in_cgroups(cgroups);
}
