#include "session/rank_server.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

_Static_assert((int)MUX_RANKS_MAX == RANK_TABLE_MAX, "the relay can carry every rank");

bool rank_server_open(struct rank_server *server, struct error *error)
{
    server->listener = -1;
    if (!folder_make_temporary(&server->folder, error))
        return false;
    if (path_join(&server->socket, server->folder.text, "session.sock", error))
        server->listener = socket_listen(server->socket.text, error);
    if (server->listener < 0)
        folder_remove(server->folder.text);
    return server->listener >= 0;
}

void rank_server_close(struct rank_server *server)
{
    for (int i = 0; i < server->count; i++)
        link_close(&server->connections[i].link);
    if (server->listener < 0)
        return;
    close(server->listener);
    folder_remove(server->folder.text);
}

bool rank_server_wait(struct rank_server *server, int other, double patience_s)
{
    struct pollfd waits[CONNECTIONS_MAX + 2] = {{other, POLLIN, 0}, {server->listener, POLLIN, 0}};
    double seconds = greater(patience_s, 0);
    nfds_t count = 2;

    for (int i = 0; i < server->count; i++) {
        struct rank_connection *connection = &server->connections[i];
        const struct channel *channel = &connection->channel;

        if (connection->mux)
            mux_flush(connection->mux, &connection->link);
        if (connection->link.self)
            waits[count++] = (struct pollfd){channel->descriptor, channel_events(channel), 0};
    }
    ppoll(waits, count,
          isinf(seconds) ? NULL
                         : &(struct timespec){(time_t)seconds, (long)(1e9 * fmod(seconds, 1))},
          NULL);
    return waits[0].revents;
}

static void connection_send(void *self, const json_t *message)
{
    struct rank_connection *connection = self;
    struct link socket = channel_link(&connection->channel);

    link_send(&socket, json_incref((json_t *)message));
}

/* Envelopes hold the messages of remote ranks, which come out on links of their own. */
static enum arrival connection_receive(void *self, json_t **message)
{
    struct rank_connection *connection = self;
    struct link socket = channel_link(&connection->channel);
    enum arrival arrival;

    while ((arrival = link_receive(&socket, message)) == ARRIVED &&
           message_type(*message) == MESSAGE_ENVELOPE) {
        if (!connection->mux)
            connection->mux = calloc(1, sizeof *connection->mux);
        if (connection->mux)
            mux_take(connection->mux, *message);
        json_decref(*message);
    }
    return arrival;
}

static void connection_close(void *self)
{
    struct rank_connection *connection = self;
    struct link socket = channel_link(&connection->channel);

    link_close(&socket);
    if (connection->mux)
        mux_free(connection->mux);
    free(connection->mux);
    connection->mux = NULL;
}

static void add_connection(struct rank_server *server, int descriptor)
{
    static const struct link_methods methods = {connection_send, connection_receive,
                                                connection_close};
    int free = 0;

    while (free < server->count && server->connections[free].link.self)
        free++;
    if (free == CONNECTIONS_MAX) {
        close(descriptor);
        return;
    }
    struct rank_connection *connection = &server->connections[free];
    *connection = (struct rank_connection){.link = {connection, &methods}};
    channel_open(&connection->channel, descriptor, SESSION_MESSAGE_LIMIT);
    server->count = max_int(server->count, free + 1);
}

static void read_connection(struct rank_connection *connection, link_handler *receive, void *self)
{
    bool connected = receive(self, &connection->link, false);
    struct mux *mux = connection->mux;

    if (mux) {
        mux->ended |= !connected;
        connected = !mux->ended;
    }
    for (int i = 0; mux && i < mux->remote_count; i++) {
        struct link *link = &mux->remotes[i].link;
        if (link->self && !receive(self, link, true))
            link_close(link);
    }
    if (!connected)
        link_close(&connection->link);
}

void rank_server_receive(struct rank_server *server, link_handler *receive, void *self)
{
    for (int descriptor; (descriptor = socket_accept(server->listener)) >= 0;)
        add_connection(server, descriptor);
    for (int i = 0; i < server->count; i++)
        if (server->connections[i].link.self)
            read_connection(&server->connections[i], receive, self);
}
