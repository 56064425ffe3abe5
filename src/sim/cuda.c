/*
 * The stand-in for libcuda.so.1. Each GPU has one context and two streams. Every stream that is
 * created with a priority is the second, and all other handles mean the first.
 */
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/library.h"
#include "base/text.h"
#include "gpu/launch_log.h"
#include "sim/engine.h"
#include "sim/models.h"
#include "sim/stand_in.h"

#define LONGEST_SLEEP_S 0.002

enum { MULTIPROCESSORS = 108, BLOCK_THREADS_MAX = 1024, MEMORY_ADDRESS = 1 << 30 };
enum { LOWEST_PRIORITY = 0, HIGHEST_PRIORITY = -5 };

enum { PTX_NAME_SIZE = 64, PTX_FUNCTIONS_MAX = 8 };

struct CUfunc_st {
    char name[PTX_NAME_SIZE];
    double flops, bytes; /* of one thread's round */
};

struct CUmod_st {
    struct CUmod_st *older; /* among those that the process has loaded */
    int count;
    struct CUfunc_st functions[PTX_FUNCTIONS_MAX];
};

struct CUctx_st {
    struct sim_gpu *gpu;
    bool is_side; /* it is the handle of the second stream */
};

struct CUevent_st {
    struct sim_gpu *gpu;
    bool recorded;
    uint64_t position; /* in the queue */
    double passed_s;   /* NAN until known */
    bool is_side;
};

/* The driver's state in this process. The world's lock guards what threads share. */
static struct CUctx_st contexts[SIM_GPUS_MAX], side_streams[SIM_GPUS_MAX];
static struct {
    struct sim_gpu *gpu;
    bool global, broken;
} capture;
static bool initialised;
static CUmodule modules;
static void (*_Atomic launch_callback)(const struct sim_launch *);
static _Thread_local CUcontext current;
static _Thread_local CUstreamCaptureMode capture_mode;

/* A context's handle serves as a stream's too, for a thread that drives several GPUs. */
static struct sim_gpu *gpu_of(void *stream)
{
    CUcontext context = plain_stream(stream) ? stream : current;

    return context ? context->gpu : NULL;
}

static bool is_side(void *stream)
{
    return plain_stream(stream) && ((CUcontext)stream)->is_side;
}

#define ENTER_DRIVER() ENTER(NULL, CUDA_ERROR_NO_DEVICE)

/* Also declares `gpu`. */
#define ENTER_STREAM(stream)              \
    struct sim_gpu *gpu = gpu_of(stream); \
    ENTER(gpu, CUDA_ERROR_NO_DEVICE);     \
    if (!gpu)                             \
    return CUDA_ERROR_INVALID_CONTEXT

static int count_devices(const struct sim_world *world, int indices[SIM_GPUS_MAX])
{
    return sim_visible_gpus(world, getenv("CUDA_VISIBLE_DEVICES"), indices);
}

/* The world's index of a device, or -1. */
static int index_of(const struct sim_world *world, CUdevice device)
{
    int indices[SIM_GPUS_MAX];

    return device >= 0 && device < count_devices(world, indices) ? indices[device] : -1;
}

static void inject(void)
{
    const char *path = library_name(ENV_INJECTION, NULL);
    void *library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    int (*initialise)(void);

    if (library && bind_function(library, "InitializeInjection", &initialise))
        initialise();
}

CUresult cuInit(unsigned flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, inject);
    ENTER_DRIVER();
    initialised = true;
    return flags                    ? CUDA_ERROR_INVALID_VALUE
           : index_of(world, 0) < 0 ? CUDA_ERROR_NO_DEVICE
                                    : CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER_DRIVER();
    int indices[SIM_GPUS_MAX];

    *count = count_devices(world, indices);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER_DRIVER();
    *device = ordinal;
    return index_of(world, ordinal) < 0 ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    ENTER_DRIVER();
    int index = index_of(world, device);

    if (index < 0)
        return CUDA_ERROR_INVALID_DEVICE;
    const char *text = world->gpus[index].uuid + strlen("GPU-");
    for (size_t i = 0; i < sizeof uuid->bytes; i++, text += 2) {
        text += *text == '-';
        uuid->bytes[i] = (char)strtol((char[]){text[0], text[1], '\0'}, NULL, 16);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ENTER_DRIVER();
    if (attribute != CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        return CUDA_ERROR_INVALID_VALUE;
    *value = MULTIPROCESSORS;
    return index_of(world, device) < 0 ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER_DRIVER();
    int index = index_of(world, device);

    if (index < 0)
        return CUDA_ERROR_INVALID_DEVICE;
    contexts[index].gpu = &world->gpus[index];
    sim_processes_add(&world->gpus[index].processes, getpid(), false);
    *context = &contexts[index];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER_DRIVER();
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER_STREAM(NULL);
    int indices[SIM_GPUS_MAX];

    for (*device = count_devices(world, indices) - 1; *device >= 0; --*device)
        if (gpu == &world->gpus[indices[*device]])
            return CUDA_SUCCESS;
    return CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER_DRIVER();
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *lowest, int *highest)
{
    ENTER_STREAM(NULL);
    *lowest = LOWEST_PRIORITY;
    *highest = HIGHEST_PRIORITY;
    return CUDA_SUCCESS;
}

/* A stream that waited for the first, or went before it, has no model. */
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    ENTER_STREAM(NULL);
    if (flags != CU_STREAM_NON_BLOCKING || priority < LOWEST_PRIORITY)
        return CUDA_ERROR_INVALID_VALUE;
    side_streams[gpu - world->gpus] = (struct CUctx_st){gpu, true};
    *stream = (CUstream)&side_streams[gpu - world->gpus];
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    ENTER_DRIVER();
    CUstreamCaptureMode old = capture_mode;

    capture_mode = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    ENTER_STREAM(stream);
    capture.gpu = gpu;
    capture.global = mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    capture.broken = false;
    return CUDA_SUCCESS;
}

/* A captured graph cannot be replayed here. What matters is whether the capture survived. */
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    ENTER_STREAM(stream);
    *graph = NULL;
    capture.gpu = NULL;
    return capture.broken ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    ENTER_STREAM(stream);
    *status = capture.gpu == gpu && !is_side(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                     : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

/* A host blocks when it is a whole queue ahead. */
static CUresult enqueue(struct call *call, struct sim_gpu *gpu, struct sim_item item)
{
    if (capture.gpu == gpu) {
        capture.broken |= item.kind == SIM_EVENT;
        return CUDA_SUCCESS;
    }
    while (!sim_enqueue(call->world, gpu, item))
        if (!call_wait(call, LONGEST_SLEEP_S))
            return CUDA_ERROR_OUT_OF_MEMORY;
    return CUDA_SUCCESS;
}

static CUresult enqueue_beside(struct sim_world *world, struct sim_gpu *gpu, struct sim_item item)
{
    return sim_enqueue_beside(world, gpu, item) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult wait_for(struct call *call, struct sim_gpu *gpu, uint64_t retired)
{
    gpu->synchronisations++;
    while (gpu->retired < retired)
        if (!call_wait(call, lesser(gpu->next_s - call->world->now_s, LONGEST_SLEEP_S)))
            return CUDA_ERROR_NOT_READY;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER_STREAM(stream);
    return wait_for(&call, gpu, gpu->enqueued);
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER_STREAM(NULL);
    (void)flags;
    *event = calloc(1, sizeof **event);
    if (!*event)
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*event)->gpu = gpu;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ENTER_STREAM(stream);
    if (event->gpu != gpu)
        return CUDA_ERROR_INVALID_HANDLE;

    struct sim_item item = {.kind = SIM_EVENT};
    CUresult code = is_side(stream) ? enqueue_beside(world, gpu, item) : enqueue(&call, gpu, item);
    uint64_t enqueued = is_side(stream) ? gpu->side.enqueued : gpu->enqueued;

    *event = (struct CUevent_st){gpu, code == CUDA_SUCCESS, enqueued - 1, NAN, is_side(stream)};
    return code;
}

static CUresult look_up(CUevent event)
{
    const struct sim_gpu *gpu = event->gpu;
    const struct sim_item *queue = event->is_side ? gpu->side.queue : gpu->queue;
    uint64_t slots = event->is_side ? SIM_SIDE_SLOTS : SIM_QUEUE_SLOTS;

    if (capture.gpu && capture.global && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
        capture.broken = true;
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    if (!event->recorded || !isnan(event->passed_s))
        return CUDA_SUCCESS;
    if ((event->is_side ? gpu->side.retired : gpu->retired) <= event->position)
        return CUDA_ERROR_NOT_READY;
    if ((event->is_side ? gpu->side.enqueued : gpu->enqueued) - event->position > slots)
        return CUDA_ERROR_INVALID_HANDLE;
    event->passed_s = queue[event->position % slots].began_s;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    ENTER(event->gpu, CUDA_ERROR_NO_DEVICE);
    return look_up(event);
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER(event->gpu, CUDA_ERROR_NO_DEVICE);
    return event->recorded ? wait_for(&call, event->gpu, event->position + 1) : CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *elapsed_ms, CUevent start, CUevent end)
{
    ENTER(end->gpu, CUDA_ERROR_NO_DEVICE);
    if (!start->recorded || !end->recorded)
        return CUDA_ERROR_INVALID_HANDLE;
    CUresult code = look_up(start);
    if (code == CUDA_SUCCESS)
        code = look_up(end);
    if (code == CUDA_SUCCESS)
        *elapsed_ms = (float)(1e3 * (end->passed_s - start->passed_s));
    return code;
}

unsigned ws_sim_launch_light(void *stream, enum ws_sim_work work, double seconds, double load)
{
    ENTER_STREAM(stream);
    if ((unsigned)work >= WS_SIM_WORK_KINDS || !(seconds >= 0) || isinf(seconds) ||
        !(load >= 0 && load <= 1))
        return CUDA_ERROR_INVALID_VALUE;
    return enqueue(&call, gpu,
                   (struct sim_item){
                       .kind = SIM_WORK, .work = work, .seconds = seconds, .unfilled = 1 - load});
}

unsigned ws_sim_launch(void *stream, enum ws_sim_work work, double seconds)
{
    return ws_sim_launch_light(stream, work, seconds, 1);
}

void ws_sim_on_launch(void (*callback)(const struct sim_launch *))
{
    launch_callback = callback;
}

static CUresult enqueue_kernels(struct sim_launch *launch, int count)
{
    ENTER_STREAM(launch->stream);
    CUresult code = count > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;

    launch->gpu = (int)(gpu - world->gpus);
    launch->first = gpu->enqueued;
    for (int i = 0; code == CUDA_SUCCESS && i < count; i++) {
        struct sim_item item = {.kind = SIM_KERNEL,
                                .flops = launch->kernels[i].flops,
                                .bytes = launch->kernels[i].bytes};

        item.seconds = gpu_model_run(&gpu_models[world->model], item.flops, item.bytes,
                                     world->core_mhz[0], world->memory_mhz[0])
                           .time_s;
        code = item.flops >= 0 && item.bytes >= 0 && isfinite(item.seconds)
                   ? enqueue(&call, gpu, item)
                   : CUDA_ERROR_INVALID_VALUE;
    }
    launch->end = gpu->enqueued;
    return code;
}

static CUresult launch_and_notify(struct sim_launch launch, int count)
{
    CUresult code = enqueue_kernels(&launch, count);
    void (*notify)(const struct sim_launch *) = launch_callback;

    launch.context = current;
    if (code == CUDA_SUCCESS && notify)
        notify(&launch);
    return code;
}

unsigned ws_sim_launch_kernel(void *stream, const struct ws_sim_kernel *kernel)
{
    return launch_and_notify((struct sim_launch){.stream = stream, .kernels = kernel}, 1);
}

unsigned ws_sim_launch_graph(void *stream, const struct ws_sim_kernel *kernels, int count)
{
    return launch_and_notify(
        (struct sim_launch){.stream = stream, .kernels = kernels, .is_graph = true}, count);
}

/* No kernel is run, so nothing lies at the address. */
CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    ENTER_STREAM(NULL);
    *address = MEMORY_ADDRESS;
    return size ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

#define ENTRY ".entry "

static int count_before(const char *text, const char *end, const char *word)
{
    int count = 0;

    for (; (text = strstr(text, word)) && text < end; text++)
        count++;
    return count;
}

/*
 * Costs PTX without running it. A kernel is taken to be one loop, which each thread goes round as
 * often as the second argument says. Only its fused multiply-adds and 16-byte loads count. Returns
 * NULL if the text has no kernel.
 */
static struct CUmod_st *ptx_read(const char *text)
{
    const char *entry = strstr(text, ENTRY);
    struct CUmod_st *module = entry ? calloc(1, sizeof *module) : NULL;

    while (module && entry && module->count < PTX_FUNCTIONS_MAX) {
        struct CUfunc_st *function = &module->functions[module->count++];
        const char *name = entry + strlen(ENTRY);

        entry = strstr(name, ENTRY);
        const char *end = entry ? entry : name + strlen(name);
        text_format(function->name, sizeof function->name, "%.*s", (int)strcspn(name, "( \n"),
                    name);
        function->flops = 2 * count_before(name, end, "fma.");
        function->bytes = 16 * count_before(name, end, "ld.global.v4.");
    }
    return module;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER_STREAM(NULL);
    if (!initialised)
        return CUDA_ERROR_NOT_INITIALIZED;
    *module = ptx_read(image);
    if (!*module)
        return CUDA_ERROR_INVALID_PTX;
    (*module)->older = modules;
    modules = *module;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ENTER_STREAM(NULL);
    for (*function = module->functions; *function < module->functions + module->count; ++*function)
        if (strcmp((*function)->name, name) == 0)
            return CUDA_SUCCESS;
    return CUDA_ERROR_NOT_FOUND;
}

static CUresult admit_launch(const char *name, CUstream stream)
{
    struct call call = call_enter(name, gpu_of(stream), CUDA_ERROR_NO_DEVICE);

    call_leave(&call);
    return call.code;
}

/* It uses a multiprocessor for each of its blocks. CUPTI's stand-in does not see it. */
static CUresult launch_beside(CUstream stream, struct ws_sim_kernel kernel, double blocks)
{
    ENTER_STREAM(stream);
    return enqueue_beside(world, gpu,
                          (struct sim_item){.kind = SIM_KERNEL,
                                            .unfilled = greater(1 - blocks / MULTIPROCESSORS, 0),
                                            .flops = kernel.flops,
                                            .bytes = kernel.bytes});
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra)
{
    double block = (double)block_x * block_y * block_z, threads = block * grid_x * grid_y * grid_z;
    CUresult code = admit_launch(__func__, stream);

    if (code != CUDA_SUCCESS)
        return code;
    if (threads == 0 || block > BLOCK_THREADS_MAX || shared_bytes || !arguments || extra)
        return CUDA_ERROR_INVALID_VALUE;
    double rounds = threads * *(const unsigned *)arguments[1];
    struct ws_sim_kernel kernel = {function->name, rounds * function->flops,
                                   rounds * function->bytes};

    return is_side(stream) ? launch_beside(stream, kernel, threads / block)
                           : ws_sim_launch_kernel(stream, &kernel);
}

unsigned ws_sim_read_totals(void *stream, double *time_s, double *energy_j)
{
    ENTER_STREAM(stream);
    sim_refresh(world, gpu);
    *time_s = world->now_s;
    *energy_j = gpu->energy_j;
    return CUDA_SUCCESS;
}

unsigned ws_sim_send(void *stream, int peer, int tag)
{
    ENTER_STREAM(stream);
    struct sim_item item = {.kind = SIM_SEND, .peer = index_of(world, peer), .tag = tag};

    return item.peer < 0 ? CUDA_ERROR_INVALID_DEVICE : enqueue(&call, gpu, item);
}

unsigned ws_sim_receive(void *stream, int tag)
{
    ENTER_STREAM(stream);
    return enqueue(&call, gpu, (struct sim_item){.kind = SIM_RECEIVE, .tag = tag});
}

unsigned ws_sim_collective(void *stream, int gpus, int stride, double seconds)
{
    ENTER_STREAM(stream);
    struct sim_item barrier = {.kind = SIM_BARRIER, .gpus = gpus, .stride = stride};
    struct sim_item work = {.kind = SIM_WORK, .work = WS_SIM_COLLECTIVE, .seconds = seconds};

    if (gpus <= gpu - world->gpus || gpus > world->gpu_count || stride < 1 || !(seconds >= 0) ||
        isinf(seconds))
        return CUDA_ERROR_INVALID_VALUE;

    CUresult code = enqueue(&call, gpu, barrier);
    if (code == CUDA_SUCCESS && seconds > 0)
        code = enqueue(&call, gpu, work);
    return code == CUDA_SUCCESS && seconds > 0 ? enqueue(&call, gpu, barrier) : code;
}

double ws_sim_profiled_s(void *stream, enum ws_sim_work work)
{
    const struct sim_gpu *gpu = gpu_of(stream);

    return gpu && (unsigned)work < WS_SIM_WORK_KINDS ? gpu->responses[work].profiled_s : 0;
}
