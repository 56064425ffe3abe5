/*
 * Times a CUDA stream without ever waiting for it. One thread drops events into the stream, and
 * another picks each up once the GPU has passed it. The two share a ring and no lock.
 */
#pragma once

#include <stdatomic.h>

#include "gpu/driver.h"

/* Well over the thousand or so launches that CUDA lets a host run ahead. */
enum { STOPWATCH_SLOTS = 4096 };

/* A zeroed stopwatch with `cuda` loaded is ready for use. */
struct stopwatch {
    struct cuda cuda;
    CUcontext context;
    CUevent events[STOPWATCH_SLOTS];
    atomic_ulong dropped, picked;
    atomic_uint failure; /* of the dropping thread, for the other to report */
    bool adopted;
};

/* Whether this thread has a context, and it is the first that the stopwatch met, if any. */
bool stopwatch_suits_thread(const struct stopwatch *watch);

/*
 * Events are numbered by slot, so that the caller can keep its own notes beside them. Returns the
 * slot for the next event, or -1 if the ring is full, the stream is capturing or CUDA has failed.
 */
int stopwatch_reserve(struct stopwatch *watch, void *stream);

/* Drops the event that was reserved, and hands the slot to the other thread. */
bool stopwatch_drop(struct stopwatch *watch, void *stream);

enum lap { LAP_DONE, LAP_NOT_YET, LAP_FAILED };

/* Picks up the next event. Its slot stays the caller's until the next one is picked. */
enum lap stopwatch_pick(struct stopwatch *watch, int *slot, double *since_last_s,
                        struct error *error);

/* Call from the picking thread, once the other has stopped. */
void stopwatch_close(struct stopwatch *watch);
