#include "daemon/gpu_processes.h"

enum { LOOKS_MAX = 3 };

static void add_tenant(struct tenants *tenants, pid_t pid, uid_t user)
{
    struct owner owner = {user, process_slurm_id(pid)};

    if (tenants->count++ == 0) {
        tenants->first = owner;
        tenants->pod = process_pod(pid);
    }
    tenants->several_owners |= !owner_equal(owner, tenants->first);
    tenants->several_users |= owner.user != tenants->first.user;
}

static void add_processes(const struct device *device, bool graphics, struct tenants *tenants)
{
    struct error *doubt = &tenants->doubt;
    pid_t pids[GPU_PROCESSES_MAX];
    int count;

    device_list_processes(device, graphics, pids, &count, doubt);
    for (int i = 0; i < count; i++) {
        pid_t pid = pids[i];
        uid_t user;

        if (!process_find_user(pid, &user))
            error_set(doubt, false,
                      "process %d is out of sight (wattshedd must see the host's processes)",
                      (int)pid);
        else if (!graphics || user >= FIRST_PERSON)
            add_tenant(tenants, pid, user);
    }
}

/* A process that ends between the driver's list and our look at it is gone from the next list. */
void tenants_find(const struct device *device, double now_s, struct tenants *tenants)
{
    int looks = 0;

    do {
        *tenants = (struct tenants){.seen_s = now_s};
        add_processes(device, false, tenants);
        add_processes(device, true, tenants);
    } while (*tenants->doubt.text && ++looks < LOOKS_MAX);
}

bool tenants_allow(const struct tenants *tenants, uid_t user, bool trusted, struct error *error)
{
    if (tenants->several_users || (tenants->count && tenants->first.user != user))
        return fail(error, "another user's process is running on the GPU");
    return trusted || !*tenants->doubt.text ||
           fail(error, "wattshedd cannot tell who is using the GPU: %s", tenants->doubt.text);
}
