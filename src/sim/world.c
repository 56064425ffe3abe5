#include "sim/world.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/environment.h"
#include "sim/engine.h"

static ino_t own_namespace(void)
{
    struct stat status;

    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

static void drop_dead(struct sim_processes *processes, ino_t pid_namespace)
{
    for (int i = processes->count - 1; i >= 0; i--)
        if (processes->items[i].pid_namespace == pid_namespace &&
            kill(processes->items[i].pid, 0) < 0 && errno == ESRCH)
            processes->items[i] = processes->items[--processes->count];
}

void sim_processes_add(struct sim_processes *processes, pid_t pid, bool draws)
{
    ino_t pid_namespace = own_namespace();

    drop_dead(processes, pid_namespace);
    for (int i = 0; i < processes->count; i++)
        if (processes->items[i].pid == pid && processes->items[i].pid_namespace == pid_namespace)
            return;
    if (processes->count < SIM_PROCESSES_MAX)
        processes->items[processes->count++] = (struct sim_process){pid, pid_namespace, draws};
}

int sim_processes_list(struct sim_processes *processes, bool draws,
                       pid_t pids[static SIM_PROCESSES_MAX])
{
    ino_t pid_namespace = processes->count ? own_namespace() : 0;
    int listed = 0;

    drop_dead(processes, pid_namespace);
    for (int i = 0; i < processes->count; i++)
        if (processes->items[i].pid_namespace == pid_namespace &&
            processes->items[i].draws == draws)
            pids[listed++] = processes->items[i].pid;
    return listed;
}

#define LAYOUT \
    (UINT64_C(1) << 56 | (uint64_t)sizeof(struct sim_world) << 28 | sizeof(struct sim_gpu))

static size_t world_size(int gpus)
{
    return sizeof(struct sim_world) + (size_t)gpus * sizeof(struct sim_gpu);
}

/* Maps a file and closes it. */
static struct sim_world *map_world(int descriptor, size_t size)
{
    void *world = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);

    close(descriptor);
    return world == MAP_FAILED ? NULL : world;
}

struct sim_world *sim_create(const char *path, int gpus, struct error *error)
{
    int descriptor = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    struct sim_world *world = NULL;
    pthread_mutexattr_t shared;

    if (descriptor >= 0 && ftruncate(descriptor, (off_t)world_size(gpus)) == 0)
        world = map_world(descriptor, world_size(gpus));
    else if (descriptor >= 0)
        close(descriptor);
    if (!world) {
        error_set(error, false, "cannot make %s: %s", path, strerror(errno));
        return NULL;
    }
    /* Robust, because tests kill processes at any moment. */
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&world->mutex, &shared);
    pthread_mutexattr_destroy(&shared);
    world->layout = LAYOUT;
    world->gpu_count = gpus;
    return world;
}

struct sim_world *sim_open(const char *path)
{
    struct stat status;

    if (!path || stat(path, &status) < 0 || (size_t)status.st_size < world_size(0))
        return NULL;
    size_t size = (size_t)status.st_size;
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    struct sim_world *world = descriptor < 0 ? NULL : map_world(descriptor, size);
    return world && world->layout == LAYOUT && world_size(world->gpu_count) <= size ? world : NULL;
}

/* A driver has process-wide state, and so must its stand-in. */
static struct sim_world *attached;

static void attach_once(void)
{
    attached = sim_open(environment(ENV_SIMULATION));
}

struct sim_world *sim_attach(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, attach_once);
    return attached;
}

void sim_lock(struct sim_world *world)
{
    if (pthread_mutex_lock(&world->mutex) == EOWNERDEAD) {
        pthread_mutex_consistent(&world->mutex);
        world->next_s = 0;
    }
    if (!world->virtual_time)
        world->now_s = clock_now_s() - world->started_s;
    sim_advance(world);
}

void sim_unlock(struct sim_world *world)
{
    pthread_mutex_unlock(&world->mutex);
}

/* An entry is an index, or the start of exactly one GPU's UUID. */
static int resolve(const struct sim_world *world, const char *entry, size_t length)
{
    int found = -1;

    if (length > 0 && length < 8 && strspn(entry, "0123456789") == length) {
        long index = strtol(entry, NULL, 10);
        return index < world->gpu_count ? (int)index : -1;
    }
    for (int i = 0; length > strlen("GPU-") && i < world->gpu_count; i++)
        if (strncmp(world->gpus[i].uuid, entry, length) == 0) {
            if (found >= 0)
                return -1;
            found = i;
        }
    return found;
}

int sim_visible_gpus(const struct sim_world *world, const char *list, int indices[SIM_GPUS_MAX])
{
    bool seen[SIM_GPUS_MAX] = {0};
    int count = 0;

    for (; !list && count < world->gpu_count; count++)
        indices[count] = count;
    while (list && *list) {
        size_t length = strcspn(list, ",");
        int index = resolve(world, list, length);
        if (index < 0)
            break;
        if (seen[index])
            return 0;
        seen[index] = true;
        indices[count++] = index;
        list += length + (list[length] == ',');
    }
    return count;
}

struct call call_enter(const char *function, const struct sim_gpu *gpu, unsigned absent)
{
    struct sim_world *world = sim_attach();

    if (!world)
        return (struct call){NULL, absent};
    sim_lock(world);
    int code = sim_fault(world, function, gpu);
    if (!code)
        return (struct call){world, 0};
    sim_unlock(world);
    if (code == SIM_HANG)
        for (;;)
            pause();
    return (struct call){NULL, (unsigned)code};
}

void call_leave(struct call *call)
{
    if (call->world)
        sim_unlock(call->world);
}

bool call_wait(struct call *call, double seconds)
{
    if (call->world->virtual_time)
        return false;
    sim_unlock(call->world);
    clock_sleep(seconds);
    sim_lock(call->world);
    return true;
}
