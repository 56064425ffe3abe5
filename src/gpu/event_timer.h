/*
 * Times a CUDA stream without ever waiting for it. One thread records events in the stream, and
 * another collects each once the GPU has passed it. The two share a ring and no lock.
 */
#pragma once

#include <stdatomic.h>

#include "gpu/driver.h"

/* Well over the thousand or so launches that CUDA lets a host run ahead. */
enum { EVENT_TIMER_SLOTS = 4096 };

struct event_timer {
    struct cuda cuda;
    CUcontext context;
    CUevent events[EVENT_TIMER_SLOTS];
    atomic_ulong recorded, completed;
    atomic_uint failure; /* of the recording thread, for the other to report */
    bool adopted;
};

/* Loads the CUDA driver for a zeroed timer. It makes no call into the driver, so it cannot hang. */
bool event_timer_open(struct event_timer *timer, struct error *error);

/* Writes the UUID of this thread's GPU, without its "GPU-" or "MIG-". */
bool event_timer_find_gpu(const struct event_timer *timer, char uuid[static BARE_UUID_SIZE]);

/* Whether this thread has a context, and it is the first that the timer has seen, if any. */
bool event_timer_suits_thread(const struct event_timer *timer);

/*
 * Events are numbered by slot, so that the caller can keep its own notes beside them. Returns the
 * slot for the next event, or -1 if the ring is full, the stream is capturing or CUDA has failed.
 */
int event_timer_reserve(struct event_timer *timer, void *stream);

/* Records the event that was reserved, and hands the slot to the other thread. */
bool event_timer_record(struct event_timer *timer, void *stream);

enum timer_status { TIMER_PASSED, TIMER_PENDING, TIMER_FAILED };

/* Collects the next event. Its slot stays the caller's until the one after it is collected. */
enum timer_status event_timer_next(struct event_timer *timer, int *slot, double *since_last_s,
                                   struct error *error);

/* Call from the collecting thread, once the other has stopped. */
void event_timer_close(struct event_timer *timer);
