#include "rank/route.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "rank/messages.h"

static void post(struct route *route, json_t *message)
{
    struct envelope envelope = {.ranks = json_pack("[i]", route->rank), .message = message};
    json_t *sealed = message_envelope(&envelope);

    pthread_mutex_lock(&route->mutex);
    if (route->outbox.size > LEADER_MESSAGE_LIMIT || !buffer_add_message(&route->outbox, sealed))
        route->cut = true;
    pthread_mutex_unlock(&route->mutex);
    json_decref(sealed);
    json_decref(envelope.ranks);
}

/* Whoever reads it is on another node, and needs to know which one to mend. */
static void post_trouble(struct route *route, const char *text)
{
    char host[HOST_NAME_MAX + 1] = "";
    struct error error;

    gethostname(host, HOST_NAME_MAX);
    error_set(&error, false, "rank %d, on %s: %s", route->rank, host, text);
    json_t *message = message_trouble(error.text);
    post(route, message);
    json_decref(message);
}

/* Leaves the rank's own run as soon as that is known not to lead. */
static enum way find_way(struct route *route)
{
    enum way way = route->way;

    if (way == WAY_RELAYED && route->direct.self) {
        link_send(&route->direct, message_of_type(MESSAGE_MOVED));
        link_close(&route->direct);
    }
    return way;
}

static void route_send(void *self, const json_t *message)
{
    struct route *route = self;
    enum way way = find_way(route);

    link_send(&route->direct, json_incref((json_t *)message));
    if (way == WAY_DIRECT || route->cut)
        return;
    if (message_type(message) == MESSAGE_TROUBLE)
        post_trouble(route, read_trouble(message));
    else
        post(route, (json_t *)message);
}

static enum arrival route_receive(void *self, json_t **message)
{
    struct route *route = self;
    bool cut = route->cut;

    if (find_way(route) != WAY_RELAYED)
        return link_receive(&route->direct, message);
    pthread_mutex_lock(&route->mutex);
    *message = json_incref(json_array_get(route->inbox, 0));
    json_array_remove(route->inbox, 0);
    pthread_mutex_unlock(&route->mutex);
    return *message ? ARRIVED : cut ? LINK_ENDED : NOTHING_YET;
}

static void route_close(void *self)
{
    struct route *route = self;

    find_way(route);
    link_close(&route->direct);
    route->closed = true;
}

struct link route_open(struct route *route, int rank, struct link direct,
                       const char *no_control_reason)
{
    static const struct link_methods methods = {route_send, route_receive, route_close};

    *route = (struct route){
        .rank = rank, .direct = direct, .mutex = PTHREAD_MUTEX_INITIALIZER, .inbox = json_array()};
    if (no_control_reason)
        post_trouble(route, no_control_reason);
    return (struct link){route, &methods};
}

size_t route_collect(struct route *route, char *bytes, size_t size)
{
    pthread_mutex_lock(&route->mutex);
    if (size > route->outbox.size)
        size = route->outbox.size;
    if (size)
        memcpy(bytes, route->outbox.bytes, size);
    buffer_discard(&route->outbox, size);
    pthread_mutex_unlock(&route->mutex);
    return size;
}

void route_deliver(struct route *route, json_t *message)
{
    pthread_mutex_lock(&route->mutex);
    if (message && json_array_append_new(route->inbox, message) < 0)
        route->cut = true;
    pthread_mutex_unlock(&route->mutex);
}

void route_free(struct route *route)
{
    buffer_free(&route->outbox);
    json_decref(route->inbox);
}
