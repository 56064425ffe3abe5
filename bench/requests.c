/*
 * How long a request takes from a client to the driver, beside a bare Unix socket, and whether the
 * daemon grows over a million of them:
 *
 *     wattshed simulate --gpus 8 --no-daemon -- bench-requests build/wattshedd
 *
 * Each client asks again as soon as it has been answered. The simulated driver notes when it is
 * called, and then takes as long over the change as it is told to.
 */
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/environment.h"
#include "base/stats.h"
#include "base/thread.h"
#include "daemon/client/requests.h"
#include "sim/world.h"

enum { CLIENTS = 8, REQUESTS_IN_A_LEASE = 1000, MILLION = 1000000, WARM_UP = 80000, TIMED = 16000 };

#define TARGET_US 100
#define GROWTH_KB 64
#define REAL_SWITCH_S 0.0045

static struct sim_world *world;
static struct path socket_path;

struct client {
    pthread_t thread;
    int gpu, requests;
    double *delays_us;
};

static void check(bool ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "bench-requests: %s\n", what);
        exit(2);
    }
}

static void ask(struct channel *channel, json_t *request)
{
    struct link link = channel_link(channel);
    json_t *reply = NULL;

    link_send(&link, request);
    do
        poll(&(struct pollfd){channel->descriptor, POLLIN, 0}, 1, -1);
    while (link_receive(&link, &reply) == NOTHING_YET);
    check(message_type(reply) == MESSAGE_DONE, read_trouble(reply));
    json_decref(reply);
}

static void *ask_daemon(void *self)
{
    const struct client *client = self;
    const struct sim_gpu *gpu = &world->gpus[client->gpu];
    struct channel channel;
    struct link link = {0};
    struct error error;

    for (int i = 0; i < client->requests; i++) {
        if (i % REQUESTS_IN_A_LEASE == 0) {
            link_close(&link);
            link = channel_dial(&channel, socket_path.text, DAEMON_MESSAGE_LIMIT, &error);
            check(link.self, error.text);
            ask(&channel, message_lease(gpu->uuid));
        }
        double began_s = clock_now_s();
        ask(&channel, message_clock(world->core_mhz[1 + i % 2]));
        client->delays_us[i] = 1e6 * (world->started_s + gpu->lock_asked_s - began_s);
    }
    link_close(&link);
    return NULL;
}

static void *answer_barely(void *end)
{
    double heard_s;

    while (read(*(int *)end, &heard_s, sizeof heard_s) > 0) {
        heard_s = clock_now_s();
        clock_sleep(world->switch_s);
        check(write(*(int *)end, &heard_s, sizeof heard_s) > 0, "cannot answer");
    }
    return NULL;
}

/* The least that any daemon could do: a thread that waits on a socket, and parses nothing. */
static void *ask_bare_socket(void *self)
{
    const struct client *client = self;
    pthread_t thread;
    int ends[2];

    check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 &&
              thread_start(&thread, answer_barely, &ends[1], "bare"),
          "cannot start a thread");
    for (int i = 0; i < client->requests; i++) {
        double began_s = clock_now_s(), heard_s = 0;

        check(write(ends[0], &began_s, sizeof began_s) > 0 &&
                  read(ends[0], &heard_s, sizeof heard_s) > 0,
              "cannot ask");
        client->delays_us[i] = 1e6 * (heard_s - began_s);
    }
    close(ends[0]);
    pthread_join(thread, NULL);
    close(ends[1]);
    return NULL;
}

struct delay {
    double median_us, high_us, per_s;
};

static struct delay time_clients(void *(*run)(void *), int requests)
{
    static double delays_us[MILLION];
    struct client clients[CLIENTS];
    double began_s = clock_now_s();
    int each = requests / CLIENTS;

    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = (struct client){0, i, each, delays_us + (long)i * each};
        check(thread_start(&clients[i].thread, run, &clients[i], "client"), "cannot start");
    }
    for (int i = 0; i < CLIENTS; i++)
        pthread_join(clients[i].thread, NULL);
    double per_s = requests / (clock_now_s() - began_s);
    sort_ascending(delays_us, requests);
    return (struct delay){delays_us[requests / 2], delays_us[requests - requests / 100], per_s};
}

static double compare(const char *name, double switch_s, int requests)
{
    world->switch_s = switch_s;

    struct delay ours = time_clients(ask_daemon, requests);
    struct delay bare = time_clients(ask_bare_socket, min_int(requests, WARM_UP));
    printf("  %-24s %7.1f %7.0f %9.0f %12.1f %6.1f\n", name, ours.median_us, ours.high_us,
           ours.per_s, bare.median_us, ours.median_us / bare.median_us);
    return ours.median_us;
}

static long count_entries(pid_t pid, const char *name)
{
    char path[64];
    long count = 0;

    text_format(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    DIR *folder = opendir(path);
    check(folder, "the daemon has gone");
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += *entry->d_name != '.';
    closedir(folder);
    return count;
}

struct size {
    long memory_kb, descriptors, threads;
};

static struct size find_size(pid_t pid)
{
    char path[64], text[4096] = "";

    clock_sleep(1); /* for the last leases to end */
    text_format(path, sizeof path, "/proc/%d/smaps_rollup", (int)pid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    check(file >= 0 && read(file, text, sizeof text - 1) > 0, "the daemon has gone");
    close(file);

    const char *line = strstr(text, "Anonymous:");
    check(line, "the kernel does not say how much memory it has");
    return (struct size){strtol(strchr(line, ' '), NULL, 10), count_entries(pid, "fd"),
                         count_entries(pid, "task")};
}

static pid_t start_daemon(const char *program)
{
    pid_t pid = fork();

    if (pid == 0) {
        if (freopen("/dev/null", "w", stderr))
            execl(program, program, NULL);
        _exit(EXIT_FAILURE);
    }
    for (; access(socket_path.text, F_OK) < 0; clock_sleep(0.1))
        check(pid > 0 && waitpid(pid, NULL, WNOHANG) == 0, "the daemon did not start");
    return pid;
}

int main(int argc, char **argv)
{
    struct error error;

    world = sim_attach();
    check(argc == 2 && world && world->gpu_count == CLIENTS &&
              daemon_socket_path(&socket_path, &error),
          "see its source for how to run it");
    pid_t daemon = start_daemon(argv[1]);
    world->switch_s = 0;
    time_clients(ask_daemon, WARM_UP);
    struct size before = find_size(daemon);

    printf("From %d busy clients to a simulated driver, measured in microseconds\n"
           "  A change takes            median     99%%  a second  bare socket  ratio\n",
           CLIENTS);
    double slow_us = compare("4.5 ms, as on a V100", REAL_SWITCH_S, TIMED);
    double instant_us = compare("no time", 0, MILLION);
    struct size after = find_size(daemon);
    kill(daemon, SIGTERM);
    waitpid(daemon, NULL, 0);

    bool fast = slow_us < TARGET_US && instant_us < TARGET_US;
    bool flat = after.memory_kb - before.memory_kb <= GROWTH_KB &&
                after.descriptors == before.descriptors && after.threads == before.threads;
    printf("The target is %d at the median: %s\n", TARGET_US, fast ? "met" : "MISSED");
    printf("Over those %d requests in %d leases, the daemon's own memory went from %ld to %ld kB, "
           "its descriptors from %ld to %ld, and its threads from %ld to %ld: %s\n",
           MILLION + TIMED, (MILLION + TIMED) / REQUESTS_IN_A_LEASE, before.memory_kb,
           after.memory_kb, before.descriptors, after.descriptors, before.threads, after.threads,
           flat ? "flat" : "NOT FLAT");
    return !(fast && flat);
}
