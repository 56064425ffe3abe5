#include "session/lease_holder.h"

#include <sys/eventfd.h>

#include "base/thread.h"

#define RESTORE_PATIENCE_S 2
#define REPLY_POLL_S 0.0002
#define PROXY_IDLE_S 0.1

void lease_holder_open(struct lease_holder *holder, struct lease_group *leases)
{
    holder->leases = leases;
    holder->proxy.listener = holder->proxy_stop = -1;
}

bool lease_holder_request(struct lease_holder *holder, const struct recorder *recorder,
                          const char *socket, struct error *error)
{
    struct lease_group *leases = holder->leases;

    for (int gpu = 0; gpu < recorder->gpu_count; gpu++) {
        struct sensor_status status = sensor_status(recorder->gpus[gpu].sensor);
        if (status.state == SENSOR_SPARE)
            continue;
        if (status.state != SENSOR_RUNNING)
            return fail(error, "GPU %s cannot be read", recorder->gpus[gpu].sensor->name);
        if (leases->dry_run) {
            lease_group_add_dry(leases, status.uuid, status.range);
            continue;
        }

        struct link daemon =
            channel_dial(&holder->channels[leases->count], socket, DAEMON_MESSAGE_LIMIT, error);
        if (!daemon.self)
            return false;
        lease_group_add(leases, daemon, status.uuid, clock_now_s());
    }
    return true;
}

void lease_holder_await(struct lease_holder *holder, double patience_s)
{
    double until_s = clock_now_s() + patience_s;

    while (lease_group_poll(holder->leases, clock_now_s()) && clock_now_s() < until_s)
        clock_sleep(REPLY_POLL_S);
}

static bool receive_request(void *leases, struct link *link, bool remote)
{
    return !remote && lease_group_receive(leases, link, clock_now_s());
}

/* Planning can take seconds and a disk can hang. Neither a clock nor a budget can wait for that. */
static void *serve_leases(void *argument)
{
    struct lease_holder *holder = argument;
    bool waiting = false;

    while (!rank_server_wait(&holder->proxy, holder->proxy_stop,
                             waiting ? REPLY_POLL_S : PROXY_IDLE_S)) {
        rank_server_receive(&holder->proxy, receive_request, holder->leases);
        waiting = lease_group_poll(holder->leases, clock_now_s());
    }
    return NULL;
}

bool lease_holder_serve(struct lease_holder *holder, struct error *error)
{
    if (!rank_server_open(&holder->proxy, error))
        return false;
    holder->proxy_stop = eventfd(0, EFD_CLOEXEC);
    if (holder->proxy_stop >= 0 &&
        thread_start(&holder->proxy_thread, serve_leases, holder, "wattshed-proxy"))
        return true;
    holder->proxy_stop = -1;
    return fail(error, "a thread cannot be started");
}

/* Closing a lease restores its GPU, but the next command should find that done already. */
void lease_holder_close(struct lease_holder *holder)
{
    struct lease_group *leases = holder->leases;

    if (holder->proxy_stop >= 0 && eventfd_write(holder->proxy_stop, 1) == 0)
        pthread_join(holder->proxy_thread, NULL);
    rank_server_close(&holder->proxy);
    leases->settings = leases->fallback = (struct gpu_settings){0};
    leases->ramp = (struct ramp_limits){0};
    memset(leases->ranks, 0, sizeof leases->ranks);
    lease_holder_await(holder, RESTORE_PATIENCE_S);
    lease_group_release(leases);
}
