#include "gpu/tracer/launches.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/names.h"
#include "base/text.h"

enum {
    FUNCTION_SLOTS = 1 << 12,
    NAMES_MAX = 1 << 16,
    GRAPHS_MAX = 256,
    CORRELATION_SLOTS = 1 << 18,
    RECORD_BYTES = 512, /* well over what any takes */
    BATCH_MAX = 256,
};

#define ID(call) CUPTI_DRIVER_TRACE_CBID_##call

/* Hashing a long mangled name at each launch would cost more than all the rest. */
struct function {
    const void *handle;
    const char *name;
    uint64_t hash;
};

struct record_buffer {
    struct record_buffer *next;
    max_align_t bytes[];
};

/* Guards these and the log, since a backward pass launches from a thread of its own. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct function functions[FUNCTION_SLOTS];
static struct names names;
static struct record_buffer *record_buffers;
static const void *graphs[GRAPHS_MAX];
static uint32_t slot_by_correlation[CORRELATION_SLOTS];

bool listen_for_launches(CUpti_SubscriberHandle subscriber, struct error *error)
{
    static const CUpti_CallbackId ids[] = {
        ID(cuLaunchKernel),   ID(cuLaunchKernel_ptsz),   ID(cuLaunchCooperativeKernel),
        ID(cuLaunchKernelEx), ID(cuLaunchKernelEx_ptsz), ID(cuLaunchCooperativeKernel_ptsz),
        ID(cuGraphLaunch),    ID(cuGraphLaunch_ptsz),
    };

    for (int i = 0; i < COUNT_OF(ids); i++)
        if (!CUPTI_CALL(&cupti, error, cuptiEnableCallback, 1, subscriber,
                        CUPTI_CB_DOMAIN_DRIVER_API, ids[i]))
            return false;
    return true;
}

/* Graphs have no names, so they are numbered as they first appear. */
static int number_graph(const void *handle)
{
    int number = 0;

    while (number < GRAPHS_MAX - 1 && graphs[number] && graphs[number] != handle)
        number++;
    graphs[number] = handle;
    return number;
}

static struct function name_function(const void *handle, const char *name)
{
    char graph[32];

    if (!name) {
        text_format(graph, sizeof graph, "graph %d", number_graph(handle));
        name = graph;
    }
    int known = names.count < NAMES_MAX ? names_add(&names, name) : -1;
    return (struct function){handle, known < 0 ? "unnamed" : names.items[known],
                             text_hash(TEXT_HASH_START, name, strlen(name))};
}

/* `name` is NULL for a graph. */
static const struct function *find_function(const void *handle, const char *name)
{
    uint64_t place = text_hash(TEXT_HASH_START, &handle, sizeof handle);
    struct function *function = &functions[place % FUNCTION_SLOTS];

    if (function->handle != handle || !function->name)
        *function = name_function(handle, name);
    return function;
}

struct target {
    const void *handle;
    CUstream stream;
    unsigned grid[3];
};

#define KERNEL(function, shape)                                     \
    (struct target)                                                 \
    {                                                               \
        function, (shape)->hStream,                                 \
        {                                                           \
            (shape)->gridDimX, (shape)->gridDimY, (shape)->gridDimZ \
        }                                                           \
    }

/* A call for per-thread default streams has the same arguments as the plain call. */
static struct target read_target(CUpti_CallbackId id, const void *arguments)
{
    const cuLaunchKernel_params *plain = arguments;
    const cuLaunchKernelEx_params *extended = arguments;
    const cuLaunchCooperativeKernel_params *cooperative = arguments;
    const cuGraphLaunch_params *graph = arguments;

    switch (id) {
    case ID(cuLaunchKernel):
    case ID(cuLaunchKernel_ptsz):
        return KERNEL(plain->f, plain);
    case ID(cuLaunchCooperativeKernel):
    case ID(cuLaunchCooperativeKernel_ptsz):
        return KERNEL(cooperative->f, cooperative);
    case ID(cuLaunchKernelEx):
    case ID(cuLaunchKernelEx_ptsz):
        return extended->config ? KERNEL(extended->f, extended->config) : (struct target){0};
    default:
        return (struct target){graph->hGraph, graph->hStream, {0}};
    }
}

void CUPTIAPI note_launch(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                          const void *data)
{
    const CUpti_CallbackData *call = data;

    (void)unused;
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API || call->callbackSite != CUPTI_API_ENTER)
        return;
    struct target target = read_target(id, call->functionParams);
    bool is_graph = id == ID(cuGraphLaunch) || id == ID(cuGraphLaunch_ptsz);
    const char *name = call->symbolName ? call->symbolName : "unnamed";

    pthread_mutex_lock(&mutex);
    const struct function *function = find_function(target.handle, is_graph ? NULL : name);
    uint32_t slot = LAUNCH_LOG.launched % LAUNCH_SLOTS;
    struct launch *launch = &LAUNCH_LOG.launches[slot];

    launch->context = call->context;
    launch->stream = plain_stream(target.stream);
    launch->name = function->name;
    launch->correlation = call->correlationId;
    launch->identity = (uint32_t)text_hash(function->hash, target.grid, sizeof target.grid);
    launch->end_ns = 0;
    slot_by_correlation[call->correlationId % CORRELATION_SLOTS] = slot;
    LAUNCH_LOG.launched++;
    pthread_mutex_unlock(&mutex);
}

/* Without a buffer, CUPTI drops records. */
void CUPTIAPI allocate_buffer(uint8_t **buffer, size_t *size, size_t *records)
{
    *records = (size_t)clamp(LAUNCH_LOG.batch, 1, BATCH_MAX);
    *size = (*records + 1) * RECORD_BYTES;

    struct record_buffer *ours = malloc(sizeof *ours + *size);
    *buffer = ours ? (uint8_t *)ours->bytes : NULL;
    if (!ours)
        return;
    pthread_mutex_lock(&mutex);
    ours->next = record_buffers;
    record_buffers = ours;
    pthread_mutex_unlock(&mutex);
}

/* A profiler that was collecting before us may have left buffers, which are not ours to free. */
static void free_buffer(const uint8_t *buffer)
{
    struct record_buffer **at = &record_buffers, *ours;

    pthread_mutex_lock(&mutex);
    while ((ours = *at) && (const uint8_t *)ours->bytes != buffer)
        at = &ours->next;
    if (ours)
        *at = ours->next;
    pthread_mutex_unlock(&mutex);
    free(ours);
}

static void note_time(uint32_t correlation, uint64_t start_ns, uint64_t end_ns)
{
    pthread_mutex_lock(&mutex);
    struct launch *launch =
        &LAUNCH_LOG.launches[slot_by_correlation[correlation % CORRELATION_SLOTS]];

    if (launch->correlation == correlation && !launch->end_ns && start_ns && end_ns >= start_ns) {
        launch->start_ns = start_ns;
        launch->end_ns = end_ns;
    }
    pthread_mutex_unlock(&mutex);
}

void CUPTIAPI note_times(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                         size_t filled)
{
    CUpti_Activity *record = NULL;

    (void)context, (void)stream, (void)size;
    while (filled && cupti.cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS) {
        const kernel_record *kernel = (const void *)record;
        const CUpti_ActivityGraphTrace2 *graph = (const void *)record;

        if (record->kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE)
            note_time(graph->correlationId, graph->start, graph->end);
        else if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && !kernel->graphId)
            note_time(kernel->correlationId, kernel->start, kernel->end);
    }
    free_buffer(buffer);
}
