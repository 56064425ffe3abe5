/*
 * The daemon's socket. Each paragraph of the input is sent in turn by the operator and by a user,
 * to a listener and a worker that take turns in this thread. The GPU itself checks what it is
 * asked.
 */
#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/client/requests.h"
#include "daemon/listener.h"
#include "daemon/worker.h"
#include "fuzz/fuzz.h"

#define UUID "GPU-0"

enum { FOUND_MW = 312500, LEAST_W = 200, LEAST_MHZ = 900, TOP_MHZ = 1410, USER = 61001, PEERS = 2 };

static struct daemon_context daemon_context;
static struct path folder;
static struct nvmlDevice_st {
    unsigned limit_mw;
    bool locked;
} the_gpu = {FOUND_MW, false};

static nvmlReturn_t give_handle(unsigned index, nvmlDevice_t *gpu)
{
    *gpu = &the_gpu + index;
    return NVML_SUCCESS;
}

static nvmlReturn_t give_name(nvmlDevice_t gpu, char *name, unsigned size)
{
    return !(gpu && text_format(name, size, UUID));
}

static nvmlReturn_t give_memory_clock(nvmlDevice_t gpu, unsigned *count, unsigned *mhz)
{
    *count = 1;
    *mhz = TOP_MHZ;
    return !gpu;
}

static nvmlReturn_t give_clocks(nvmlDevice_t gpu, unsigned memory_mhz, unsigned *count,
                                unsigned *mhz)
{
    (void)memory_mhz;
    *count = 3;
    memcpy(mhz, (unsigned[]){TOP_MHZ, LEAST_MHZ, 210}, *count * sizeof *mhz);
    return !gpu;
}

static nvmlReturn_t give_processes(nvmlDevice_t gpu, unsigned *count,
                                   nvmlProcessInfo_v2_t *processes)
{
    *count = 0;
    return !(gpu && processes);
}

static nvmlReturn_t give_limit(nvmlDevice_t gpu, unsigned *limit_mw)
{
    *limit_mw = gpu->limit_mw;
    return NVML_SUCCESS;
}

static nvmlReturn_t give_limits(nvmlDevice_t gpu, unsigned *least_mw, unsigned *most_mw)
{
    *least_mw = 100000;
    *most_mw = 400000;
    return !gpu;
}

static bool is_journalled(void)
{
    return journal_has(&daemon_context.journal, UUID, ENTRY_SUFFIX);
}

static nvmlReturn_t set_limit(nvmlDevice_t gpu, unsigned limit_mw)
{
    fuzz_require(is_journalled() && limit_mw >= 1000 * LEAST_W && limit_mw <= FOUND_MW);
    gpu->limit_mw = limit_mw;
    return NVML_SUCCESS;
}

static nvmlReturn_t lock(nvmlDevice_t gpu, unsigned floor_mhz, unsigned top_mhz)
{
    fuzz_require(is_journalled() && floor_mhz >= LEAST_MHZ && top_mhz <= TOP_MHZ);
    gpu->locked = true;
    return NVML_SUCCESS;
}

static nvmlReturn_t unlock(nvmlDevice_t gpu)
{
    gpu->locked = false;
    return NVML_SUCCESS;
}

static void remove_folder(void)
{
    folder_remove(folder.text);
}

static void set_up(void)
{
    struct error error;

    daemon_context.driver = (struct driver){
        .nvmlDeviceGetHandleByIndex_v2 = give_handle,
        .nvmlDeviceGetUUID = give_name,
        .nvmlDeviceGetName = give_name,
        .nvmlDeviceGetSupportedMemoryClocks = give_memory_clock,
        .nvmlDeviceGetSupportedGraphicsClocks = give_clocks,
        .nvmlDeviceGetComputeRunningProcesses_v2 = give_processes,
        .nvmlDeviceGetGraphicsRunningProcesses_v2 = give_processes,
        .nvmlDeviceGetPowerManagementLimit = give_limit,
        .nvmlDeviceGetPowerManagementLimitConstraints = give_limits,
        .nvmlDeviceSetPowerManagementLimit = set_limit,
        .nvmlDeviceSetGpuLockedClocks = lock,
        .nvmlDeviceResetGpuLockedClocks = unlock,
    };
    config_set_defaults(&daemon_context.config);
    daemon_context.config.ranges.clocks[CORE_CLOCK].min_mhz = LEAST_MHZ;
    daemon_context.config.ranges.min_limit_w = LEAST_W;
    fuzz_require(folder_make_temporary(&folder, &error) && atexit(remove_folder) == 0 &&
                 journal_open(folder.text, &daemon_context.journal, &error));
}

static struct link dial(struct listener *listener, struct channel *channel)
{
    int ends[2];

    fuzz_require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    listener_accept(listener, ends[0], clock_now_s());
    return channel_open(channel, ends[1], STATUS_MESSAGE_LIMIT);
}

static void converse(struct listener *listener, struct worker *worker, const struct link *peer)
{
    json_t *reply;

    for (int i = 0; i < PEERS; i++)
        if (listener->clients[i].where == AT_LISTENER)
            listener_serve(listener, &listener->clients[i], clock_now_s());
    worker_turn(worker);
    worker_turn(worker);
    while (link_receive(peer, &reply) == ARRIVED) {
        fuzz_require(message_type(reply) == MESSAGE_DONE || message_type(reply) == MESSAGE_TROUBLE);
        json_decref(reply);
    }
}

void fuzz_file(const char *path)
{
    static struct listener listener;
    static char input[4 * DAEMON_MESSAGE_LIMIT];
    struct channel channels[PEERS];
    struct gpu_state gpu_state;
    struct worker worker;
    struct error error;

    FILE *file = fopen(path, "re");
    fuzz_require(file);
    const char *end = input + fread(input, 1, sizeof input, file);
    fclose(file);

    if (!*folder.text)
        set_up();
    fuzz_require(gpu_state_open(&gpu_state, &daemon_context, 0, 1, clock_now_s(), &error));
    gpu_state.view.readings.counter.latest.at_s =
        INFINITY; /* so that nothing waits for a monitor */
    listener = (struct listener){&daemon_context, .gpus = &gpu_state, .gpu_count = 1};
    worker_open(&worker, &gpu_state);
    worker_turn(&worker);
    struct link peers[PEERS] = {dial(&listener, &channels[0]), dial(&listener, &channels[1])};
    listener.clients[1].user = USER;

    int turn = 0;
    for (const char *at = input; at < end; turn = (turn + 1) % PEERS) {
        const char *gap = memmem(at, (size_t)(end - at), "\n\n", 2);

        send(channels[turn].descriptor, at, (size_t)((gap ? gap + 1 : end) - at), MSG_NOSIGNAL);
        converse(&listener, &worker, &peers[turn]);
        at = gap ? gap + 2 : end;
    }

    listener_close_all(&listener);
    gpu_state_close(&gpu_state);
    worker_turn(&worker);
    gpu_state_free(&gpu_state);
    for (int i = 0; i < PEERS; i++)
        link_close(&peers[i]);
    fuzz_require(!the_gpu.locked && the_gpu.limit_mw == FOUND_MW && !is_journalled() &&
                 listener_count_connections(&listener) == 0);
}
