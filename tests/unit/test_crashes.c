/*
 * Kills a real client or a real daemon with SIGKILL, at seeded points. There is a point on either
 * side of each thing that outlives a process: a message, a write to the journal, a driver's setter.
 */
#include "support/machine.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "daemon/client/lease_client.h"
#include "daemon/server.h"

enum { KILLS = 1000, GPUS = 2, REQUESTS = 6, POINTS_IN_A_ROUND = 70, POINTS_IN_A_RECOVERY = 30 };
enum { OPERATORS_CLOCK = 10 }; /* which GPU 1 is locked at */

#define PATIENCE_S 300

enum kill_point { SENDING, DRAFTED, JOURNALLED, SETTING, SET, CLEARING, CLEARED, POINTS };

/* What the processes share. */
static struct shared {
    atomic_int countdown;
    _Atomic(pid_t) victim;
    _Atomic(enum kill_point) fatal_point;
    struct server server;
} *shared;

static struct sim_world *world;
static struct daemon_context daemon_context;
static struct path socket_path;

static void pass(enum kill_point point)
{
    if (shared && --shared->countdown == 0) {
        shared->fatal_point = point;
        kill(shared->victim, SIGKILL);
    }
}

/* These take the place of the C library's. NOLINTBEGIN(readability-inconsistent-declaration-*) */
ssize_t send(int descriptor, const void *bytes, size_t size, int flags)
{
    pass(SENDING);
    return sendto(descriptor, bytes, size, flags, NULL, 0);
}

/* A process that dies loses nothing that the kernel has, so the disk need not be waited for. */
int fsync(int descriptor)
{
    (void)descriptor;
    pass(DRAFTED);
    return 0;
}

int rename(const char *from, const char *to)
{
    int status = renameat(AT_FDCWD, from, AT_FDCWD, to);

    pass(JOURNALLED);
    return status;
}

int unlink(const char *path)
{
    pass(CLEARING);
    int status = unlinkat(AT_FDCWD, path, 0);
    pass(CLEARED);
    return status;
}
/* NOLINTEND(readability-inconsistent-declaration-*) */

#define WATCHED(name, function, parameters, arguments) \
    static nvmlReturn_t name parameters                \
    {                                                  \
        pass(SETTING);                                 \
        nvmlReturn_t code = function arguments;        \
        pass(SET);                                     \
        return code;                                   \
    }
WATCHED(lock_core, nvmlDeviceSetGpuLockedClocks, (nvmlDevice_t gpu, unsigned a, unsigned b),
        (gpu, a, b))
WATCHED(lock_memory, nvmlDeviceSetMemoryLockedClocks, (nvmlDevice_t gpu, unsigned a, unsigned b),
        (gpu, a, b))
WATCHED(unlock_core, nvmlDeviceResetGpuLockedClocks, (nvmlDevice_t gpu), (gpu))
WATCHED(unlock_memory, nvmlDeviceResetMemoryLockedClocks, (nvmlDevice_t gpu), (gpu))
WATCHED(set_limit, nvmlDeviceSetPowerManagementLimit, (nvmlDevice_t gpu, unsigned mw), (gpu, mw))

static void set_stage(void)
{
    struct sim_setup setup = machine_setup(GPUS, 1);
    struct gpu_section *locked = daemon_context.config.gpus;
    struct driver *driver = &daemon_context.driver;
    struct error error;

    setup.model = "gddr";
    world = machine_start(setup);
    socket_path = scratch_path("socket");
    assert_ok(driver_start(driver, &error), &error);
    assert_ok(journal_open(scratch_path("runtime").text, &daemon_context.journal, &error), &error);
    driver->nvmlDeviceSetGpuLockedClocks = lock_core;
    driver->nvmlDeviceSetMemoryLockedClocks = lock_memory;
    driver->nvmlDeviceResetGpuLockedClocks = unlock_core;
    driver->nvmlDeviceResetMemoryLockedClocks = unlock_memory;
    driver->nvmlDeviceSetPowerManagementLimit = set_limit;

    int mhz = world->core_mhz[OPERATORS_CLOCK];
    config_set_defaults(&daemon_context.config);
    daemon_context.config.silence_s = PATIENCE_S;
    daemon_context.config.gpu_count = 1;
    TEXT_COPY(locked->uuid, world->gpus[1].uuid);
    locked->ranges.clocks[CORE_CLOCK].resting = (struct clock_lock){mhz, mhz};
    world->gpus[1].locked = true;
    world->gpus[1].clock = OPERATORS_CLOCK;

    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED);
}

static pid_t fork_child(void)
{
    pid_t pid = fork();

    require(pid >= 0);
    if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pid;
}

/* Returns whether it was killed. Any other end than that, or success, fails the test. */
static bool reap(pid_t pid)
{
    int status;

    require(waitpid(pid, &status, 0) == pid);
    require(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    return status != 0;
}

static void arm(pid_t victim, int countdown)
{
    shared->victim = victim;
    shared->countdown = countdown;
}

/* Returns it once it is about to serve, or 0 if the countdown has killed it first. */
static pid_t start_daemon(int countdown)
{
    struct server *server = &shared->server;
    struct error error;
    int ready[2];
    char byte;

    remove(socket_path.text);
    require(pipe(ready) == 0);
    pid_t pid = fork_child();
    if (pid == 0) {
        *server = (struct server){daemon_context, socket_listen(socket_path.text, &error),
                                  .stop_events = {-1, -1}};
        arm(getpid(), countdown);
        bool opened = server_open(server, &error);
        arm(getpid(), 0);
        if (opened && write(ready[1], "", 1) == 1)
            server_run(server);
        _exit(EXIT_FAILURE);
    }
    close(ready[1]);
    bool serves = read(ready[0], &byte, 1) == 1;
    close(ready[0]);
    require(serves || reap(pid));
    return serves ? pid : 0;
}

static void change_a_setting(struct lease_client *lease_client, struct random *random)
{
    bool undoes = random_below(random, 4) == 0;
    int kind = random_below(random, 3);

    if (kind == 0)
        lease_client->wanted_mhz =
            undoes ? 0 : world->core_mhz[random_below(random, world->clock_count)];
    else if (kind == 1)
        lease_client->wanted_memory_mhz = undoes ? 0 : world->memory_mhz[1];
    else
        lease_client->wanted_w = undoes ? 0 : (int)world->least_limit_w + random_below(random, 200);
}

static bool settle(struct lease_client *lease_client, const struct channel *channel)
{
    struct error unused;

    while (lease_client_poll(lease_client, 0, &unused) && lease_client->waiting)
        poll(&(struct pollfd){channel->descriptor, POLLIN, 0}, 1, -1);
    return lease_client->leased;
}

static _Noreturn void be_client(struct random random)
{
    struct channel channels[GPUS];
    struct lease_client lease_clients[GPUS];
    struct error unused;

    for (int gpu = 0; gpu < GPUS; gpu++) {
        int descriptor = socket_connect(socket_path.text, &unused);

        lease_clients[gpu] = (struct lease_client){
            .daemon = channel_open(&channels[gpu], descriptor, DAEMON_MESSAGE_LIMIT)};
        lease_client_request_lease(&lease_clients[gpu], world->gpus[gpu].uuid, 0);
        if (descriptor < 0 || !settle(&lease_clients[gpu], &channels[gpu]))
            _exit(shared->countdown > 0); /* which is a failure unless the daemon has died */
    }
    for (int i = 0; i < GPUS * REQUESTS; i++) {
        int gpu = random_below(&random, GPUS);

        change_a_setting(&lease_clients[gpu], &random);
        if (!settle(&lease_clients[gpu], &channels[gpu]))
            _exit(shared->countdown > 0);
    }
    _exit(EXIT_SUCCESS);
}

/* Connections are taken in turn, so once a new one has been turned away no other is unseen. */
static void await_quiet(pid_t daemon)
{
    double until_s = clock_now_s() + PATIENCE_S;
    struct error unused;
    int descriptor = socket_connect(socket_path.text, &unused);

    if (descriptor >= 0 && sendto(descriptor, "\n", 1, MSG_NOSIGNAL, NULL, 0) == 1)
        poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 1000 * PATIENCE_S);
    if (descriptor >= 0)
        close(descriptor);
    while (listener_count_connections(&shared->server.listener) &&
           (shared->victim != daemon || shared->countdown > 0)) {
        require(clock_now_s() < until_s);
        clock_sleep(1e-4);
    }
}

/* Returns whether the victim was killed before the client's work had been done and undone. */
static bool run_round(pid_t daemon, bool kills_daemon, struct random *random)
{
    int countdown = 1 + random_below(random, POINTS_IN_A_ROUND);
    pid_t client = fork_child();

    if (client == 0) {
        arm(kills_daemon ? daemon : getpid(), countdown);
        be_client(*random);
    }
    /* Until it is reaped, no other process can be given its number. */
    require(waitid(P_PID, (id_t)client, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0);
    await_quiet(daemon);
    bool expired = atomic_exchange(&shared->countdown, 0) <= 0;
    bool client_died = reap(client);
    return kills_daemon ? expired && reap(daemon) : client_died;
}

static bool is_as_found(const double *limits_w)
{
    bool same = true;

    machine_run_until(world, world->now_s + 0.5);
    for (int i = 0; i < GPUS; i++) {
        const struct sim_gpu *gpu = &world->gpus[i];

        same &= gpu->locked == (i == 1) && gpu->clock == i * OPERATORS_CLOCK &&
                !gpu->memory_locked && gpu->limit_w == limits_w[i];
    }
    return same;
}

TEST(wherever_a_client_or_its_daemon_is_killed_the_gpus_end_as_they_began)
{
    int daemon_kills[POINTS] = {0}, client_kills = 0, recovery_kills = 0, left_changed = 0;

    set_stage();
    pid_t daemon = start_daemon(0);
    for (int seed = 1, kills = 0; kills < KILLS; seed++) {
        struct random random = random_stream(seed, 0);
        bool kills_daemon = random_below(&random, 3) > 0;
        double limits_w[GPUS];

        set_case("seed %d", seed);
        require(seed < 2 * KILLS);
        for (int i = 0; i < GPUS; i++)
            world->gpus[i].limit_w = limits_w[i] =
                world->most_limit_w - 12.5 * random_below(&random, 8);

        bool killed = run_round(daemon, kills_daemon, &random);
        kills += killed;
        client_kills += killed && !kills_daemon;
        if (killed && kills_daemon) {
            daemon_kills[shared->fatal_point]++;
            left_changed += !is_as_found(limits_w);
            while (!(daemon = start_daemon(random_below(&random, POINTS_IN_A_RECOVERY))))
                recovery_kills++;
        }
        require(is_as_found(limits_w));
        for (int i = 0; i < GPUS; i++)
            require(!journal_has(&daemon_context.journal, world->gpus[i].uuid, ENTRY_SUFFIX));
    }
    kill(daemon, SIGKILL);
    reap(daemon);

    print_message("killed %d clients and %d daemons, of which %d had journalled and not acted and "
                  "%d left a GPU changed; and %d more as they recovered\n",
                  client_kills, KILLS - client_kills, daemon_kills[JOURNALLED], left_changed,
                  recovery_kills);
    set_case("all seeds");
    assert_between(daemon_kills[JOURNALLED], 30, KILLS);
    assert_between(left_changed, 300, KILLS);
    assert_between(recovery_kills, 30, KILLS);
    assert_between(client_kills, 200, KILLS);
}

RUN_TESTS(T(wherever_a_client_or_its_daemon_is_killed_the_gpus_end_as_they_began))
