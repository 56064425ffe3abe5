#include "daemon/apply_fallback.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "daemon/cap.h"
#include "daemon/recovery.h"

struct lowering {
    struct gpu_state gpu_state;
    pthread_t thread;
    bool started;
    struct error fault; /* or empty */
};

int lock_caps(const struct daemon_context *daemon_context, double patience_s, bool *busy,
              struct error *error)
{
    struct path path;

    *busy = false;
    return path_join(&path, daemon_context->journal.folder.text, "caps.lock", error)
               ? lock_file(path.text, patience_s, busy, error)
               : -1;
}

static void *lower_one(void *argument)
{
    struct lowering *lowering = argument;
    struct gpu_state *gpu_state = &lowering->gpu_state;
    struct device device;

    if (device_open_index(&gpu_state->daemon_context->nvml, (unsigned)gpu_state->view.index,
                          &device, &lowering->fault)) {
        cap_close(&(struct cap){.gpu_state = gpu_state, .device = &device});
        lowering->fault = gpu_state->view.cap.stuck;
    }
    return NULL;
}

/* Each GPU has a thread, so one that hangs keeps no other from being lowered. */
static bool lower_all(const struct daemon_context *daemon_context, int count, struct error *error)
{
    struct lowering *lowerings = calloc((size_t)count + 1, sizeof *lowerings);
    bool ok = true, hangs = false;

    if (!lowerings)
        return fail_memory(error);
    for (int i = 0; i < count; i++) {
        struct lowering *lowering = &lowerings[i];

        if (!gpu_state_open(&lowering->gpu_state, daemon_context, i, clock_now_s(),
                            &lowering->fault))
            continue;
        gpu_state_share(&lowering->gpu_state, count);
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
            gpu_state_free(&lowering->gpu_state);
        hangs |= hung;
    }
    if (!hangs)
        free(lowerings);
    return ok; /* NOLINT(clang-analyzer-unix.Malloc): a thread that hangs keeps them */
}

bool retreat(const struct daemon_context *daemon_context, struct error *error)
{
    int count;
    bool busy;
    int lock = lock_caps(daemon_context, HOLDER_PATIENCE_S, &busy, error);

    if (lock < 0)
        return busy;

    bool ok = device_count(&daemon_context->nvml, &count, error) &&
              lower_all(daemon_context, count, error);
    close(lock);
    return ok;
}
