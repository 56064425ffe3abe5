#include "gpu/load.h"

#include <math.h>

#define QUEUE_S 0.1 /* of work is kept waiting, so that a host that stalls leaves no gap */
#define SIZE_TOLERANCE 0.2

enum {
    BLOCK_THREADS = 256,
    BLOCKS_PER_MULTIPROCESSOR = 4, /* which every model can hold at once */
    CELL_BYTES = 16,
    CELLS = 1 << 25, /* 512 MiB, several times any GPU's cache */
    FIRST_ROUNDS = 16,
    ROUNDS_MAX = 1 << 24,
    GROWTH_MAX = 16,
    HITS = 2,
    TRIES_MAX = 40,
    FILL_QUEUE = 3,
    QUEUE_MIN = 4,
    QUEUE_MAX = 200, /* with their events, well under what a host may run ahead */
};

static bool check(const char *function, CUresult code, struct error *error)
{
    return code == CUDA_SUCCESS || fail(error, "%s failed with CUDA error %u", function, code);
}

#define CALL(load, error, function, ...)                                     \
    ((load)->timer.cuda.function                                             \
         ? check(#function, (load)->timer.cuda.function(__VA_ARGS__), error) \
         : fail(error, "the CUDA driver lacks %s", #function))

/* Loads the kernels into this thread's context, with a buffer of so many cells. */
static bool load_kernels(struct load *load, CUdevice device, unsigned cells, struct error *error)
{
    struct load_kernel *kernels = load->kernels;
    int multiprocessors = 0;
    CUmodule module;

    bool loaded = CALL(load, error, cuDeviceGetAttribute, &multiprocessors,
                       CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device) &&
                  CALL(load, error, cuModuleLoadData, &module, load_ptx) &&
                  CALL(load, error, cuModuleGetFunction, &kernels[LOAD_ARITHMETIC].function, module,
                       "arithmetic") &&
                  CALL(load, error, cuModuleGetFunction, &kernels[LOAD_TRAFFIC].function, module,
                       "traffic") &&
                  CALL(load, error, cuMemAlloc_v2, &load->buffer, (size_t)cells * CELL_BYTES);

    load->cells = cells;
    load->multiprocessors = (unsigned)multiprocessors;
    load->blocks = load->multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    kernels[LOAD_ARITHMETIC].rounds = kernels[LOAD_TRAFFIC].rounds = FIRST_ROUNDS;
    return loaded;
}

bool load_open(struct load *load, struct error *error)
{
    CUcontext context;
    CUdevice device;

    return event_timer_open(&load->timer, error) && CALL(load, error, cuInit, 0) &&
           CALL(load, error, cuDeviceGet, &device, 0) &&
           CALL(load, error, cuDevicePrimaryCtxRetain, &context, device) &&
           CALL(load, error, cuCtxSetCurrent, context) && load_kernels(load, device, CELLS, error);
}

bool load_join(struct load *load, struct error *error)
{
    int lowest, highest;
    CUdevice device;

    load->fills = true;
    return event_timer_open(&load->timer, error) && CALL(load, error, cuCtxGetDevice, &device) &&
           CALL(load, error, cuCtxGetStreamPriorityRange, &lowest, &highest) &&
           CALL(load, error, cuStreamCreateWithPriority, &load->stream, CU_STREAM_NON_BLOCKING,
                lowest) &&
           load_kernels(load, device, 1, error);
}

/* The first kind whose kernel is yet to be sized, or LOAD_NONE. */
static enum load_kind find_unsized(const struct load *load)
{
    for (enum load_kind kind = LOAD_ARITHMETIC; kind < LOAD_KINDS; kind++)
        if (load->kernels[kind].hits < HITS && load->kernels[kind].tries < TRIES_MAX)
            return kind;
    return LOAD_NONE;
}

bool load_is_sized(const struct load *load)
{
    return find_unsized(load) == LOAD_NONE;
}

/* Takes the `rounds` of the kernel that has just been timed. */
static void resize(struct load_kernel *kernel, unsigned rounds)
{
    double growth = LOAD_KERNEL_S / greater(kernel->seconds, LOAD_KERNEL_S / GROWTH_MAX);

    kernel->tries += kernel->tries < TRIES_MAX;
    kernel->hits = fabs(growth - 1) < SIZE_TOLERANCE ? min_int(kernel->hits + 1, HITS) : 0;
    kernel->rounds = (unsigned)clamp(rounds * growth, 1, ROUNDS_MAX);
}

/* Launches a kernel, unless `kind` is none, and an event after it. */
static bool enqueue(struct load *load, enum load_kind kind, struct error *error)
{
    struct load_kernel *kernel = &load->kernels[kind];
    unsigned mask = load->cells - 1;
    void *arguments[] = {&load->buffer, &kernel->rounds, &mask};

    if (kind != LOAD_NONE && !CALL(load, error, cuLaunchKernel, kernel->function, load->blocks, 1,
                                   1, BLOCK_THREADS, 1, 1, 0, load->stream, arguments, NULL))
        return false;
    int slot = event_timer_reserve(&load->timer, load->stream);
    if (slot < 0 || !event_timer_record(&load->timer, load->stream))
        return fail(error, "an event failed with CUDA error %u", (unsigned)load->timer.failure);
    load->kinds[slot] = kind;
    load->rounds[slot] = kernel->rounds;
    return true;
}

static double count_waiting(const struct load *load)
{
    return (double)(load->timer.recorded - load->timer.completed);
}

/* On an idle GPU, the time before the first kernel is not the kernel's. */
static bool top_up(struct load *load, enum load_kind kind, double depth, struct error *error)
{
    while (count_waiting(load) < depth)
        if (!enqueue(load, count_waiting(load) > 0 ? kind : LOAD_NONE, error))
            return false;
    return true;
}

bool load_feed(struct load *load, enum load_kind kind, struct error *error)
{
    enum load_kind unsized = find_unsized(load);
    double depth = clamp(QUEUE_S / greater(load->kernels[kind].seconds, QUEUE_S / QUEUE_MAX),
                         QUEUE_MIN, QUEUE_MAX);

    if (unsized != LOAD_NONE)
        return count_waiting(load) > 0 ||
               (enqueue(load, LOAD_NONE, error) && enqueue(load, unsized, error));
    return kind == LOAD_NONE || top_up(load, kind, depth, error);
}

/* One block keeps a multiprocessor's arithmetic busy, and leaves room on it for a job's blocks. */
bool load_fill(struct load *load, double share, struct error *error)
{
    load->blocks = (unsigned)ceil(share * load->multiprocessors);
    return top_up(load, LOAD_ARITHMETIC, FILL_QUEUE, error);
}

enum timer_status load_take(struct load *load, struct kernel_time *kernel, struct error *error)
{
    enum timer_status status;
    int slot;

    while ((status = event_timer_next(&load->timer, &slot, &kernel->seconds, error)) ==
           TIMER_PASSED) {
        kernel->kind = load->kinds[slot];
        kernel->ended_s = load->timer_s += kernel->seconds;
        load->kernels[kernel->kind].seconds = kernel->seconds;
        bool is_sized = load_is_sized(load);

        /* A job's clocks keep changing, and a filler's kernels must stay short. */
        if (kernel->kind != LOAD_NONE && (!is_sized || load->fills))
            resize(&load->kernels[kernel->kind], load->rounds[slot]);
        if (is_sized || load->fills)
            break;
    }
    return status;
}
