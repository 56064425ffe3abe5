/*
 * What the kernel tracer shares with the library in the same process: a ring of the launches that
 * it has seen. The driver loads the tracer, and the library looks for it there.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define ENV_INJECTION "CUDA_INJECTION64_PATH"
#define ENV_CUPTI "WATTSHED_CUPTI" /* the library to load in place of libcupti */
#define TRACER_FILE "libwattshed-tracer.so"

/* The number is the version of all that is declared here. */
#define LAUNCH_LOG ws_launch_log_1

enum { LAUNCH_SLOTS = 1 << 17 };

/* How much a rank wants to know. Each level costs the job more than the one before. */
enum tracing { TRACE_NOTHING, TRACE_LAUNCHES, TRACE_TIMES, TRACING_LEVELS };

/* Of a kernel, or of a whole graph. */
struct launch {
    const void *context, *stream;
    const char *name; /* which lasts as long as the process */
    uint32_t correlation;
    uint32_t identity; /* of the name and the grid, so the same in every process */
    uint64_t start_ns;
    _Atomic uint64_t end_ns; /* 0 until both times are known */
};

struct launch_log {
    /* Moves one user from one level to another. On failure the user is at TRACE_NOTHING. */
    bool (*ask)(enum tracing was, enum tracing wanted, struct error *error);

    /* Has CUPTI hand over the times that it has ready. It waits for no GPU. */
    void (*collect)(void);

    atomic_int batch; /* times arrive for so many launches at once, when all of them have ended */
    atomic_ulong launched;
    struct launch launches[LAUNCH_SLOTS];
};

/* Returns NULL, with the reason, if the driver has not loaded the tracer. */
struct launch_log *launch_log_find(struct error *error);

/* The launches into one stream among those from `first` up to but not including `end`. */
struct launch_range {
    const void *context, *stream;
    unsigned long first, end;
};

/* Takes the next of them off the range. Returns NULL after the last, or if it is `*lost`. */
const struct launch *launch_range_take(const struct launch_log *log, struct launch_range *range,
                                       bool *lost);

/* Handle 1 is the legacy default stream and 2 the thread's own. NULL is either, by the call. */
static inline const void *plain_stream(const void *stream)
{
    return (uintptr_t)stream <= 2 ? NULL : stream;
}
