#include "daemon/server.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "wire/channel.h"
#include "wire/requests.h"

enum { CLIENTS_MAX = 256 };

enum { SWEEP_MS = 2000 };

struct client {
    struct server *server;
    struct channel channel;
    struct link link;
};

static bool readable(int descriptor)
{
    return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 0) > 0;
}

static void converse(struct client *client, struct lease *lease)
{
    int stopping = client->server->stopping;
    enum arrival arrival;
    json_t *request;

    while (!readable(stopping) && (arrival = link_receive(&client->link, &request)) != LINK_ENDED) {
        if (arrival == ARRIVED) {
            link_send(&client->link, lease_answer(lease, request));
            json_decref(request);
            continue;
        }
        struct pollfd waits[] = {{client->channel.descriptor, channel_events(&client->channel), 0},
                                 {stopping, POLLIN, 0}};
        poll(waits, COUNT_OF(waits), -1);
    }
}

static void *serve_client(void *argument)
{
    struct client *client = argument;
    struct server *server = client->server;
    struct lease lease = {.landlord = &server->landlord};
    struct error error;

    converse(client, &lease);
    if (!lease_end(&lease, &error))
        server->log(&error);
    link_close(&client->link);
    free(client);
    server->threads--;
    return NULL;
}

static bool admit(const struct server *server, int descriptor, struct error *error)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return fail(error, "wattshedd cannot tell who is asking: %s", strerror(errno));
    if (peer.uid != 0 && peer.uid != geteuid() && peer.uid != server->allowed_user)
        return fail(error,
                    "wattshedd does not serve you (ask an administrator to start it with "
                    "--allow-user %d)",
                    (int)peer.uid);
    if (server->fault)
        return fail(error, "%s", server->fault);
    return server->threads < CLIENTS_MAX || fail(error, "wattshedd has too many clients");
}

/* A restore can fail, and another daemon can die, so orphans are looked for all the time. */
static void *sweep(void *argument)
{
    struct server *server = argument;
    struct error unused; /* it was logged when it first failed */
    int restored;

    while (poll(&(struct pollfd){server->stopping, POLLIN, 0}, 1, SWEEP_MS) <= 0)
        restore_orphans(&server->landlord, &restored, &unused);
    server->threads--;
    return NULL;
}

static bool start_thread(struct server *server, void *(*run)(void *), void *argument,
                         struct error *error)
{
    pthread_t thread;

    server->threads++;
    if (pthread_create(&thread, NULL, run, argument) != 0) {
        server->threads--;
        return fail(error, "wattshedd cannot start a thread");
    }
    pthread_detach(thread);
    return true;
}

static void accept_client(struct server *server)
{
    int descriptor = socket_accept(server->listener);
    struct client *client = descriptor < 0 ? NULL : malloc(sizeof *client);
    struct error error;

    if (!client) {
        if (descriptor >= 0)
            close(descriptor);
        clock_sleep(0.01); /* out of descriptors or memory: do not spin */
        return;
    }
    client->server = server;
    client->link = channel_open(&client->channel, descriptor, DAEMON_MESSAGE_LIMIT);
    if (admit(server, descriptor, &error) && start_thread(server, serve_client, client, &error))
        return;
    link_send(&client->link, message_trouble(error.text));
    link_close(&client->link);
    free(client);
}

bool server_run(struct server *server, struct error *error)
{
    server->stopping = eventfd(0, EFD_CLOEXEC);
    if (server->stopping < 0)
        return fail(error, "cannot make an event: %s", strerror(errno));
    if (!server->fault && !start_thread(server, sweep, server, error))
        return false;

    for (;;) {
        struct pollfd waits[] = {{server->listener, POLLIN, 0},
                                 {server->stop_events[0], POLLIN, 0},
                                 {server->stop_events[1], POLLIN, 0}};
        poll(waits, COUNT_OF(waits), -1);
        if (waits[1].revents || waits[2].revents)
            break;
        if (waits[0].revents)
            accept_client(server);
    }

    eventfd_write(server->stopping, 1);
    for (double until_s = clock_now_s() + SERVER_STOP_S; server->threads; clock_sleep(0.002))
        if (clock_now_s() > until_s)
            return fail(error, "the driver is not answering, so a GPU may still be locked");
    close(server->stopping);
    return true;
}
