/*
 * The load that keeps a job's power from falling too fast. It runs in the job's CUDA context, on a
 * stream and on memory of its own. The job waits for its few kernels only by synchronising the
 * whole context.
 */
#pragma once

#include "gpu/load.h"
#include "policy/ramp/filler_control.h"

/* A zeroed one never runs. */
struct filler {
    struct filler_table *table;
    struct filler_row *row; /* its GPU's, once that is found */
    struct load *load;
    struct error trouble; /* which is set before the state is FILLER_FAILED */
    _Atomic enum { FILLER_OFF, FILLER_NEW, FILLER_READY, FILLER_FAILED } state;
    atomic_bool capturing;   /* the job is capturing a graph, as far as its latest mark shows */
    _Atomic double wanted_s; /* when the session last asked for it */
};

void filler_open(struct filler *filler, struct filler_table *table);

/* The training thread calls this at each mark, which is not `recorded` during a graph capture. */
void filler_mark(struct filler *filler, bool recorded);

/*
 * The polling thread calls this at least once in a kernel's time. The GPU last passed one of the
 * job's marks at `worked_s`. Returns false once, if the filler has stopped for good.
 */
bool filler_poll(struct filler *filler, const char *gpu_uuid, double worked_s, double now_s,
                 struct error *error);

/* Whether the session asks for it, or may be about to, in a job that is idle since `idle_s`. */
bool filler_is_needed(const struct filler *filler, double idle_s, double now_s);

/* Whether a job that ended at `idle_s` should still wait for its power to fall. */
bool filler_is_falling(const struct filler *filler, double idle_s, double now_s);

void filler_close(struct filler *filler);
