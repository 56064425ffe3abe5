/*
 * A load of Wattshed's own: a stream of short, equal kernels, each of them timed. One kind does
 * arithmetic and the other reads memory. The driver compiles them from PTX, so no toolkit is
 * needed.
 */
#pragma once

#include "gpu/event_timer.h"

#define LOAD_KERNEL_S 0.001

/* The time of one kind follows the core clock, and of the other the memory clock. */
enum load_kind { LOAD_NONE, LOAD_ARITHMETIC, LOAD_TRAFFIC, LOAD_KINDS };

/* A kernel that has ended, or an idle interval. */
struct kernel_time {
    enum load_kind kind;
    double seconds;
    double ended_s; /* by the GPU's own timer */
    double seen_s;  /* by the host's clock, and so a little later */
};

struct load_kernel {
    CUfunction function;
    unsigned rounds;
    double seconds;  /* the latest */
    int tries, hits; /* at the right length; the hits are in a row */
};

struct load {
    struct event_timer timer;
    enum load_kind kinds[EVENT_TIMER_SLOTS]; /* of what each event ends */
    unsigned rounds[EVENT_TIMER_SLOTS];
    struct load_kernel kernels[LOAD_KINDS];
    CUdeviceptr buffer;
    unsigned cells; /* in that */
    CUstream stream;
    unsigned multiprocessors, blocks;
    bool fills; /* it shares the GPU with a job */
    double timer_s;
};

extern const char load_ptx[];

/*
 * Starts CUDA on its first device, for a zeroed load. Nothing is ever given back, so do this in a
 * process of its own, and make the other calls from the same thread.
 */
bool load_open(struct load *load, struct error *error);

/*
 * Opens a zeroed load in this thread's context, which is a job's, on a stream of the lowest
 * priority that never waits for the job's. Its kernel, its stream and 16 bytes stay until the
 * context ends, since to free them would wait for the GPU. One other thread may make the other
 * calls, once it has that context and a relaxed capture mode.
 */
bool load_join(struct load *load, struct error *error);

/* For such a load: keeps a share of the multiprocessors at arithmetic for the next few kernels. */
bool load_fill(struct load *load, double share, struct error *error);

/* Keeps the GPU supplied, without waiting for it. Kernels are sized first, whatever `kind` is. */
bool load_feed(struct load *load, enum load_kind kind, struct error *error);

/* Takes the next kernel that has ended. Those that sized the kernels are left out. */
enum timer_status load_take(struct load *load, struct kernel_time *kernel, struct error *error);

bool load_is_sized(const struct load *load);
