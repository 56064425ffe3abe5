/*
 * The library that the CUDA driver injects under `run --kernels`. CUPTI has room for one profiler,
 * and each thing that it reports slows the job, so it is held only as far as some rank needs it.
 *
 * Its callbacks fill the launch log, and make no CUDA call, since CUPTI allows none there. Times
 * are matched to launches by correlation id, though CUPTI's headers do not promise that a runtime
 * launch reaches the driver's callback under its kernel's id.
 */
#include <pthread.h>

#include "base/library.h"
#include "base/names.h"
#include "base/text.h"
#include "gpu/launch_log.h"
#include "gpu/tracer/cupti_abi.h"

/* The library exports these two. */
int InitializeInjection(void);
struct launch_log LAUNCH_LOG;

/* CUPTI is loaded at run time, so that a job's own copy is the one that is used. */
static struct cupti cupti;
static CUpti_SubscriberHandle subscriber;

static bool cupti_load(struct error *error)
{
    const char *missing = NULL;
    char usual[32];

    text_format(usual, sizeof usual, "libcupti.so.%d", CUDA_VERSION / 1000);
    const char *name = library_name(ENV_CUPTI, usual);
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(error, "%s cannot be loaded (add its folder to LD_LIBRARY_PATH)", name);
#define X(name) missing = bind_function(library, #name, &cupti.name) ? missing : #name;
    CUPTI_FUNCTIONS(X)
#undef X
    return !missing || fail(error, "%s lacks %s", name, missing);
}

static bool cupti_check(const char *function, CUptiResult code, struct error *error)
{
    if (code == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        return fail(error, "another profiler holds CUPTI");
    return code == CUPTI_SUCCESS || fail(error, "%s failed with CUPTI error %d", function, code);
}

#define CUPTI_CALL(error, function, ...) cupti_check(#function, cupti.function(__VA_ARGS__), error)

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
static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct function functions[FUNCTION_SLOTS];
static struct names names;
static struct record_buffer *record_buffers;
static const void *graphs[GRAPHS_MAX];
static uint32_t slot_by_correlation[CORRELATION_SLOTS];

static bool listen_for_launches(struct error *error)
{
    static const CUpti_CallbackId ids[] = {
        ID(cuLaunchKernel),   ID(cuLaunchKernel_ptsz),   ID(cuLaunchCooperativeKernel),
        ID(cuLaunchKernelEx), ID(cuLaunchKernelEx_ptsz), ID(cuLaunchCooperativeKernel_ptsz),
        ID(cuGraphLaunch),    ID(cuGraphLaunch_ptsz),
    };

    for (int i = 0; i < COUNT_OF(ids); i++)
        if (!CUPTI_CALL(error, cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                        ids[i]))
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

static void CUPTIAPI note_launch(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                 const void *data)
{
    const CUpti_CallbackData *call = data;

    (void)unused;
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API || call->callbackSite != CUPTI_API_ENTER)
        return;
    struct target target = read_target(id, call->functionParams);
    bool is_graph = id == ID(cuGraphLaunch) || id == ID(cuGraphLaunch_ptsz);
    const char *name = call->symbolName ? call->symbolName : "unnamed";

    pthread_mutex_lock(&log_mutex);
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
    pthread_mutex_unlock(&log_mutex);
}

/* Without a buffer, CUPTI drops records. */
static void CUPTIAPI allocate_buffer(uint8_t **buffer, size_t *size, size_t *records)
{
    *records = (size_t)clamp(LAUNCH_LOG.batch, 1, BATCH_MAX);
    *size = (*records + 1) * RECORD_BYTES;

    struct record_buffer *ours = malloc(sizeof *ours + *size);
    *buffer = ours ? (uint8_t *)ours->bytes : NULL;
    if (!ours)
        return;
    pthread_mutex_lock(&log_mutex);
    ours->next = record_buffers;
    record_buffers = ours;
    pthread_mutex_unlock(&log_mutex);
}

/* A profiler that was collecting before us may have left buffers, which are not ours to free. */
static void free_buffer(const uint8_t *buffer)
{
    struct record_buffer **at = &record_buffers, *ours;

    pthread_mutex_lock(&log_mutex);
    while ((ours = *at) && (const uint8_t *)ours->bytes != buffer)
        at = &ours->next;
    if (ours)
        *at = ours->next;
    pthread_mutex_unlock(&log_mutex);
    free(ours);
}

static void note_time(uint32_t correlation, uint64_t start_ns, uint64_t end_ns)
{
    pthread_mutex_lock(&log_mutex);
    struct launch *launch =
        &LAUNCH_LOG.launches[slot_by_correlation[correlation % CORRELATION_SLOTS]];

    if (launch->correlation == correlation && !launch->end_ns && start_ns && end_ns >= start_ns) {
        launch->start_ns = start_ns;
        launch->end_ns = end_ns;
    }
    pthread_mutex_unlock(&log_mutex);
}

static void CUPTIAPI note_times(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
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

static pthread_mutex_t level_mutex = PTHREAD_MUTEX_INITIALIZER;
static int users[TRACING_LEVELS];
static enum tracing level;
static atomic_bool exiting; /* so CUPTI may be shutting down under a rank that was never closed */

static bool start_listening(struct error *error)
{
    if (!cupti_load(error) || !CUPTI_CALL(error, cuptiSubscribe, &subscriber, note_launch, NULL))
        return false;
    level = TRACE_LAUNCHES;
    return listen_for_launches(error);
}

static bool start_timing(struct error *error)
{
    level = TRACE_TIMES;
    return CUPTI_CALL(error, cuptiActivityRegisterCallbacks, allocate_buffer, note_times) &&
           CUPTI_CALL(error, cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) &&
           CUPTI_CALL(error, cuptiActivityEnable, CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
}

/* Buffers that stayed with CUPTI would be handed to the next profiler to free. */
static void stop_timing(void)
{
    cupti.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
    cupti.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    level = TRACE_LAUNCHES;
}

static bool move_to(enum tracing wanted, struct error *error)
{
    if (level == TRACE_TIMES && wanted < TRACE_TIMES)
        stop_timing();
    if (level == TRACE_LAUNCHES && wanted == TRACE_NOTHING) {
        cupti.cuptiUnsubscribe(subscriber);
        level = TRACE_NOTHING;
    }
    return (level >= TRACE_LAUNCHES || wanted < TRACE_LAUNCHES || start_listening(error)) &&
           (level >= wanted || start_timing(error));
}

static enum tracing most_wanted(void)
{
    return users[TRACE_TIMES]      ? TRACE_TIMES
           : users[TRACE_LAUNCHES] ? TRACE_LAUNCHES
                                   : TRACE_NOTHING;
}

static bool ask(enum tracing was, enum tracing wanted, struct error *error)
{
    struct error unused;

    pthread_mutex_lock(&level_mutex);
    users[was]--;
    users[wanted]++;
    bool moved = exiting || move_to(most_wanted(), error);
    if (!moved) {
        users[wanted]--;
        move_to(most_wanted(), &unused);
    }
    pthread_mutex_unlock(&level_mutex);
    return moved;
}

static void collect(void)
{
    pthread_mutex_lock(&level_mutex);
    if (level == TRACE_TIMES && !exiting)
        cupti.cuptiActivityFlushAll(0);
    pthread_mutex_unlock(&level_mutex);
}

/* It takes no lock, which a thread that a fork has left behind could hold for ever. */
static void note_exit(void)
{
    exiting = true;
}

/* Subscribing now lets CUPTI see graphs being made. On failure, a rank that asks is told why. */
int InitializeInjection(void)
{
    struct error unused;

    pthread_mutex_lock(&level_mutex);
    LAUNCH_LOG.ask = ask;
    LAUNCH_LOG.collect = collect;
    if (level == TRACE_NOTHING && !move_to(TRACE_LAUNCHES, &unused))
        move_to(TRACE_NOTHING, &unused);
    atexit(note_exit);
    pthread_mutex_unlock(&level_mutex);
    return 1;
}
