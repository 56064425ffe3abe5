#include "daemon/retreat.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "daemon/cap.h"
#include "daemon/recovery.h"

struct errand {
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

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    struct station *station = &errand->station;
    struct device device;

    if (device_open_index(&station->landlord->nvml, (unsigned)station->view.index, &device,
                          &errand->fault)) {
        cap_close(&(struct cap){.station = station, .device = &device});
        errand->fault = station->view.cap.stuck;
    }
    return NULL;
}

/* Each GPU has a thread, so one that hangs keeps no other from being lowered. */
static bool run_errands(const struct landlord *landlord, int count, struct error *error)
{
    struct errand *errands = calloc((size_t)count + 1, sizeof *errands);
    bool ok = true, hangs = false;
    struct timespec deadline;

    if (!errands)
        return fail_memory(error);
    for (int i = 0; i < count; i++) {
        struct errand *errand = &errands[i];

        if (!station_open(&errand->station, landlord, i, clock_now_s(), &errand->fault))
            continue;
        station_share(&errand->station, count);
        errand->started = thread_start(&errand->thread, run_errand, errand, "retreat") ||
                          fail(&errand->fault, "cannot start a thread");
    }
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += STALL_S;
    for (int i = 0; i < count; i++) {
        struct errand *errand = &errands[i];
        bool hung = errand->started && pthread_timedjoin_np(errand->thread, NULL, &deadline) != 0;

        if (hung || *errand->fault.text)
            ok = fail(error, "GPU %d may not keep to its fallback: %s", i,
                      hung ? "the driver is not answering" : errand->fault.text);
        if (!hung)
            station_free(&errand->station);
        hangs |= hung;
    }
    if (!hangs)
        free(errands);
    return ok; /* NOLINT(clang-analyzer-unix.Malloc): a thread that hangs keeps them */
}

bool retreat(const struct landlord *landlord, struct error *error)
{
    unsigned count = 0;
    bool busy;
    int lock = lock_caps(landlord, HOLDER_PATIENCE_S, &busy, error);

    if (lock < 0)
        return busy;

    bool ok = NVML_CALL(&landlord->nvml, error, nvmlDeviceGetCount_v2, &count) &&
              run_errands(landlord, (int)count, error);
    close(lock);
    return ok;
}
