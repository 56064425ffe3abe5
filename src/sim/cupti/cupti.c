/*
 * The stand-in for libcupti, for simulated GPUs. Like the real one it has one subscriber, and it
 * hands over a buffer only when every launch in it has ended.
 */
#include <stdlib.h>

#include "gpu/tracer/cupti_abi.h"
#include "sim/engine.h"

enum { BUFFERS_MAX = 4096, BYTES_PER_BLOCK = 4096 };

#define EPOCH_S 1000 /* a time of 0 would mean none */

union record {
    CUpti_Activity any;
    kernel_record kernel;
    CUpti_ActivityGraphTrace2 graph;
};

struct buffer {
    union record *records;
    struct sim_launch *launches;
    size_t size, room, count;
};

struct CUpti_Subscriber_st {
    CUpti_CallbackFunc callback;
    void *context;
    bool wants_kernels, wants_graphs;
};

/* The world's lock guards all of this. */
static struct CUpti_Subscriber_st subscription;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static bool times_kernels, times_graphs;
static struct buffer buffers[BUFFERS_MAX];
static unsigned opened, delivered;
static uint32_t correlations;

#define ENTER_CUPTI() ENTER(NULL, CUPTI_ERROR_NOT_INITIALIZED)

static struct buffer *newest_buffer(void)
{
    return opened > delivered ? &buffers[(opened - 1) % BUFFERS_MAX] : NULL;
}

static struct buffer *open_buffer(void)
{
    struct buffer buffer = {0};
    uint8_t *bytes = NULL;

    if (opened - delivered == BUFFERS_MAX)
        return NULL;
    request(&bytes, &buffer.size, &buffer.room);
    if (!buffer.room || buffer.room > buffer.size / sizeof(union record))
        buffer.room = buffer.size / sizeof(union record);
    buffer.records = (void *)bytes;
    buffer.launches = calloc(buffer.room + 1, sizeof *buffer.launches);
    if (!bytes || !buffer.launches)
        abort();
    buffers[opened++ % BUFFERS_MAX] = buffer;
    return newest_buffer();
}

static void add_record(const struct sim_launch *launch, uint32_t correlation)
{
    struct buffer *buffer = newest_buffer();

    if (!buffer || buffer->count == buffer->room)
        buffer = open_buffer();
    if (!buffer)
        return;
    union record *record = &buffer->records[buffer->count];
    buffer->launches[buffer->count++] = *launch;
    if (launch->is_graph)
        record->graph = (CUpti_ActivityGraphTrace2){.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
                                                    .correlationId = correlation};
    else
        record->kernel = (kernel_record){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                         .correlationId = correlation,
                                         .name = launch->kernels->name};
}

/* Returns whether the launch has ended. */
static bool stamp(const struct sim_world *world, const struct sim_launch *launch,
                  union record *record)
{
    const struct sim_gpu *gpu = &world->gpus[launch->gpu];

    if (gpu->retired < launch->end)
        return false;
    if (gpu->enqueued - launch->first > SIM_QUEUE_SLOTS)
        return true;
    *(launch->is_graph ? &record->graph.start : &record->kernel.start) =
        (uint64_t)(1e9 * (EPOCH_S + gpu->queue[launch->first % SIM_QUEUE_SLOTS].began_s));
    *(launch->is_graph ? &record->graph.end : &record->kernel.end) =
        (uint64_t)(1e9 * (EPOCH_S + gpu->queue[(launch->end - 1) % SIM_QUEUE_SLOTS].ended_s));
    return true;
}

static void deliver(const struct sim_world *world, bool forced)
{
    for (; delivered < opened; delivered++) {
        const struct buffer *buffer = &buffers[delivered % BUFFERS_MAX];

        for (size_t i = buffer->count; i-- > 0;)
            if (!stamp(world, &buffer->launches[i], &buffer->records[i]) && !forced)
                return;
        complete(NULL, 0, (uint8_t *)buffer->records, buffer->size,
                 buffer->count * sizeof(union record));
        free(buffer->launches);
    }
}

static void call_back(const struct sim_launch *launch, uint32_t correlation)
{
    const struct ws_sim_kernel *kernel = launch->kernels;
    cuGraphLaunch_params graph = {(CUgraphExec)kernel, launch->stream};
    cuLaunchKernel_params plain = {(CUfunction)kernel->name,
                                   (unsigned)(1 + kernel->bytes / BYTES_PER_BLOCK), 1, 1,
                                   .hStream = launch->stream};
    CUpti_CallbackData data = {
        .functionName = launch->is_graph ? "cuGraphLaunch" : "cuLaunchKernel",
        .functionParams = launch->is_graph ? (const void *)&graph : &plain,
        .symbolName = launch->is_graph ? NULL : kernel->name,
        .context = launch->context,
        .correlationId = correlation,
    };

    for (data.callbackSite = CUPTI_API_ENTER; data.callbackSite <= CUPTI_API_EXIT;
         data.callbackSite++)
        subscription.callback(subscription.context, CUPTI_CB_DOMAIN_DRIVER_API,
                              launch->is_graph ? CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch
                                               : CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
                              &data);
}

/* Callbacks run with the world locked, so one that called CUDA would hang, as it may for real. */
static void on_launch(const struct sim_launch *launch)
{
    struct sim_world *world = sim_attach();

    sim_lock(world);
    correlations++;
    if (launch->is_graph ? subscription.wants_graphs : subscription.wants_kernels)
        call_back(launch, correlations);
    if ((launch->is_graph ? times_graphs : times_kernels) && launch->end > launch->first)
        add_record(launch, correlations);
    sim_unlock(world);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *userdata)
{
    ENTER_CUPTI();
    if (subscription.callback)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscription = (struct CUpti_Subscriber_st){.callback = callback, .context = userdata};
    *subscriber = &subscription;
    ws_sim_on_launch(on_launch);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
    ENTER_CUPTI();
    *subscriber = (struct CUpti_Subscriber_st){0};
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
    ENTER_CUPTI();
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && cbid == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel)
        subscriber->wants_kernels = enable;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && cbid == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch)
        subscriber->wants_graphs = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
    ENTER_CUPTI();
    request = funcBufferRequested;
    complete = funcBufferCompleted;
    return CUPTI_SUCCESS;
}

static CUptiResult set_timing(CUpti_ActivityKind kind, bool on)
{
    if (kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && kind != CUPTI_ACTIVITY_KIND_GRAPH_TRACE)
        return CUPTI_ERROR_INVALID_KIND;
    *(kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE ? &times_graphs : &times_kernels) = on && request;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    ENTER_CUPTI();
    return set_timing(kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    ENTER_CUPTI();
    return set_timing(kind, false);
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    ENTER_CUPTI();
    deliver(world, flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return complete ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(union record) : buffer;

    if (next >= buffer + validBufferSizeBytes)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (void *)next;
    return CUPTI_SUCCESS;
}
