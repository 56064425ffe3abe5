#include "sim/world.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/environment.h"
#include "sim/engine.h"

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
