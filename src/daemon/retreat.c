#include "daemon/retreat.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "daemon/cap.h"
#include "daemon/recovery.h"

struct lowering {
    struct station station;
    pthread_t thread;
    bool started;
    struct error fault; /* or empty */
};

int lock_caps(const struct landlord *landlord, double patience_s, bool *busy, struct error *error)
{
    struct path path;

    *busy = false;
    return path_join(&path, landlord->journal.folder.text, "caps.lock", error)
               ? lock_file(path.text, patience_s, busy, error)
               : -1;
}

static void *lower_one(void *argument)
{
    struct lowering *lowering = argument;
    struct station *station = &lowering->station;
    struct device device;

    if (device_open_index(&station->landlord->nvml, (unsigned)station->view.index, &device,
                          &lowering->fault)) {
        cap_close(&(struct cap){.station = station, .device = &device});
        lowering->fault = station->view.cap.stuck;
    }
    return NULL;
}

/* Each GPU has a thread, so one that hangs keeps no other from being lowered. */
static bool lower_all(const struct landlord *landlord, int count, struct error *error)
{
    struct lowering *lowerings = calloc((size_t)count + 1, sizeof *lowerings);
    bool ok = true, hangs = false;

    if (!lowerings)
        return fail_memory(error);
    for (int i = 0; i < count; i++) {
        struct lowering *lowering = &lowerings[i];

        if (!station_open(&lowering->station, landlord, i, clock_now_s(), &lowering->fault))
            continue;
        station_share(&lowering->station, count);
        lowering->started = thread_start(&lowering->thread, lower_one, lowering, "retreat") ||
                            fail(&lowering->fault, "cannot start a thread");
    }

    double until_s = clock_now_s() + STALL_S;
    for (int i = 0; i < count; i++) {
        struct lowering *lowering = &lowerings[i];
        bool hung = lowering->started && !thread_join(lowering->thread, until_s);

        if (hung || *lowering->fault.text)
            ok = fail(error, "GPU %d may not keep to its fallback: %s", i,
                      hung ? "the driver is not answering" : lowering->fault.text);
        if (!hung)
            station_free(&lowering->station);
        hangs |= hung;
    }
    if (!hangs)
        free(lowerings);
    return ok; /* NOLINT(clang-analyzer-unix.Malloc): a thread that hangs keeps them */
}

bool retreat(const struct landlord *landlord, struct error *error)
{
    int count;
    bool busy;
    int lock = lock_caps(landlord, HOLDER_PATIENCE_S, &busy, error);

    if (lock < 0)
        return busy;

    bool ok = device_count(&landlord->nvml, &count, error) && lower_all(landlord, count, error);
    close(lock);
    return ok;
}
