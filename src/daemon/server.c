#include "daemon/server.h"

#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "daemon/apply_fallback.h"
#include "daemon/monitor.h"
#include "daemon/recovery.h"
#include "daemon/worker.h"
#include "gpu/visible_gpus.h"

enum { ROUND_MS = 500, WAITING_ROUND_MS = 5 };

#define PARTING_S 0.5 /* for threads that have nothing to restore */

struct shift {
    struct server *server;
    struct gpu_state *gpu_state;
    void (*run)(struct gpu_state *gpu_state);
};

static void *run_shift(void *argument)
{
    struct shift shift = *(struct shift *)argument;

    free(argument);
    shift.run(shift.gpu_state);
    shift.server->threads--;
    return NULL;
}

static bool start_shift(struct shift wanted, const char *name, struct error *error)
{
    struct shift *shift = malloc(sizeof *shift);
    pthread_t thread;

    if (!shift)
        return fail_memory(error);
    *shift = wanted;
    wanted.server->threads++;
    if (thread_start(&thread, run_shift, shift, name))
        return pthread_detach(thread) == 0;
    wanted.server->threads--;
    free(shift);
    return fail(error, "wattshedd cannot start a thread");
}

static void await_caps(struct lobby *lobby)
{
    struct gpu_view view;

    for (int i = 0; i < lobby->gpu_state_count; i++)
        while (gpu_state_look(&lobby->gpu_states[i], &view), view_awaits_cap(&view, clock_now_s()))
            clock_sleep(0.001);
}

bool server_open(struct server *server, struct error *error)
{
    const struct daemon_context *daemon_context = &server->daemon_context;
    struct lobby *lobby = &server->lobby;
    int count, restored;
    bool busy;

    lobby->daemon_context = daemon_context;
    if (daemon_context_keeps_caps(daemon_context) &&
        lock_caps(daemon_context, STALL_S + 1, &busy, error) < 0)
        return false;

    /* A GPU that cannot be restored must not keep the others from being served. */
    if (!restore_orphans(daemon_context, HOLDER_PATIENCE_S, &restored, error))
        daemon_context_log(daemon_context, "%s", error->text);

    if (!device_count(&daemon_context->nvml, &count, error))
        return false;
    lobby->gpu_states = calloc(count + 1, sizeof *lobby->gpu_states);
    if (!lobby->gpu_states)
        return fail_memory(error);
    for (int index = 0; index < min_int(count, VISIBLE_GPUS_MAX); index++) {
        struct gpu_state *gpu_state = &lobby->gpu_states[index];

        if (!gpu_state_open(gpu_state, daemon_context, index, clock_now_s(), error))
            return false;
        gpu_state_share(gpu_state, count);
        lobby->gpu_state_count++;
        if (!start_shift((struct shift){server, gpu_state, worker_run}, "worker", error) ||
            !start_shift((struct shift){server, gpu_state, monitor_run}, "lookout", error))
            return false;
    }
    if (daemon_context_keeps_caps(daemon_context))
        await_caps(lobby);
    return true;
}

void server_refuse_all(struct server *server, const char *fault)
{
    server->lobby.daemon_context = &server->daemon_context;
    server->lobby.fault = fault;
}

static void accept_client(struct server *server, double now_s)
{
    int descriptor = socket_accept(server->listener);

    if (descriptor >= 0)
        lobby_admit(&server->lobby, descriptor, now_s);
    else
        clock_sleep(0.01); /* out of descriptors or memory: do not spin */
}

/* Waits for something to happen, and deals with it. Returns whether to go on. */
static bool go_round(struct server *server, double *looked_s)
{
    enum { LISTENER, STOP, OTHER_STOP, FIRST_CLIENT };
    struct lobby *lobby = &server->lobby;
    struct pollfd waits[FIRST_CLIENT + CLIENTS_MAX];
    struct client *clients[FIRST_CLIENT + CLIENTS_MAX];
    int count = FIRST_CLIENT, patience_ms = ROUND_MS;

    waits[LISTENER] = (struct pollfd){server->listener, POLLIN, 0};
    waits[STOP] = (struct pollfd){server->stop_events[0], POLLIN, 0};
    waits[OTHER_STOP] = (struct pollfd){server->stop_events[1], POLLIN, 0};
    for (struct client *client = lobby->clients; client < lobby->clients + CLIENTS_MAX; client++) {
        if (client->where != IN_LOBBY)
            continue;
        clients[count] = client;
        waits[count++] = (struct pollfd){client->request ? -1 : client->channel.descriptor,
                                         channel_events(&client->channel), 0};
        patience_ms = client->request ? WAITING_ROUND_MS : patience_ms;
    }
    poll(waits, (nfds_t)count, patience_ms);

    double now_s = clock_now_s();
    bool look_at_all = now_s - *looked_s >= ROUND_MS / 1e3;
    for (int i = FIRST_CLIENT; i < count; i++)
        if (waits[i].revents || clients[i]->request || look_at_all)
            lobby_attend(lobby, clients[i], now_s);
    for (int i = 0; look_at_all && i < lobby->gpu_state_count; i++)
        gpu_state_turn_away(&lobby->gpu_states[i], now_s);
    *looked_s = look_at_all ? now_s : *looked_s;
    if (waits[LISTENER].revents)
        accept_client(server, now_s);
    return !waits[STOP].revents && !waits[OTHER_STOP].revents;
}

void server_run(struct server *server)
{
    double looked_s = 0;

    while (go_round(server, &looked_s))
        continue;
}

static bool is_any_engaged(struct lobby *lobby)
{
    bool engaged = false;

    for (int i = 0; i < lobby->gpu_state_count; i++) {
        pthread_mutex_lock(&lobby->gpu_states[i].mutex);
        engaged |= lobby->gpu_states[i].engaged;
        pthread_mutex_unlock(&lobby->gpu_states[i].mutex);
    }
    return engaged;
}

static bool check_caps(struct lobby *lobby, struct error *error)
{
    struct gpu_view view;

    for (int i = 0; i < lobby->gpu_state_count; i++) {
        gpu_state_look(&lobby->gpu_states[i], &view);
        if (*view.cap.stuck.text)
            return fail(error, "GPU %d may not keep to its fallback: %s", i, view.cap.stuck.text);
    }
    return true;
}

bool server_close(struct server *server, struct error *error)
{
    struct lobby *lobby = &server->lobby;
    double began_s = clock_now_s();
    int restored;

    lobby_clear(lobby);
    for (int i = 0; i < lobby->gpu_state_count; i++)
        gpu_state_close(&lobby->gpu_states[i]);
    while (server->threads &&
           clock_now_s() - began_s < (is_any_engaged(lobby) ? SERVER_STOP_S : PARTING_S))
        clock_sleep(0.001);
    if (is_any_engaged(lobby))
        return fail(error, "the driver is not answering, so a GPU may still be %s",
                    daemon_context_keeps_caps(&server->daemon_context)
                        ? "locked, or above its fallback"
                        : "locked");
    return lobby->fault ||
           (restore_orphans(&server->daemon_context, 0, &restored, error) &&
            (!daemon_context_keeps_caps(&server->daemon_context) || check_caps(lobby, error)));
}
