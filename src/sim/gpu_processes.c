#include "sim/gpu_processes.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>

static ino_t own_space(void)
{
    struct stat status;

    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

static void drop_dead(struct sim_tenants *tenants, ino_t space)
{
    for (int i = tenants->count - 1; i >= 0; i--)
        if (tenants->items[i].space == space && kill(tenants->items[i].pid, 0) < 0 &&
            errno == ESRCH)
            tenants->items[i] = tenants->items[--tenants->count];
}

void sim_tenants_add(struct sim_tenants *tenants, pid_t pid, bool draws)
{
    ino_t space = own_space();

    drop_dead(tenants, space);
    for (int i = 0; i < tenants->count; i++)
        if (tenants->items[i].pid == pid && tenants->items[i].space == space)
            return;
    if (tenants->count < SIM_TENANTS_MAX)
        tenants->items[tenants->count++] = (struct sim_tenant){pid, space, draws};
}

int sim_tenants_list(struct sim_tenants *tenants, bool draws, pid_t pids[static SIM_TENANTS_MAX])
{
    ino_t space = tenants->count ? own_space() : 0;
    int listed = 0;

    drop_dead(tenants, space);
    for (int i = 0; i < tenants->count; i++)
        if (tenants->items[i].space == space && tenants->items[i].draws == draws)
            pids[listed++] = tenants->items[i].pid;
    return listed;
}
