#include "rank/relay.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "rank/messages.h"
#include "rank/mux.h"

static void post(struct route *route, json_t *message)
{
    struct envelope envelope = {.ranks = json_pack("[i]", route->rank), .message = message};
    json_t *wrapped = message_envelope(&envelope);

    pthread_mutex_lock(&route->mutex);
    if (route->outbox.size > SESSION_MESSAGE_LIMIT || !buffer_add_message(&route->outbox, wrapped))
        route->cut = true;
    pthread_mutex_unlock(&route->mutex);
    json_decref(wrapped);
    json_decref(envelope.ranks);
}

/* The user reads it on another node, and needs to know which node to repair. */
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

/* Leaves the rank's own session as soon as that is known not to be the main one. */
static enum route_kind update_route(struct route *route)
{
    enum route_kind kind = route->kind;

    if (kind == ROUTE_RELAYED && route->direct.self) {
        link_send(&route->direct, message_of_type(MESSAGE_MOVED));
        link_close(&route->direct);
    }
    return kind;
}

static void route_send(void *self, const json_t *message)
{
    struct route *route = self;
    enum route_kind kind = update_route(route);

    link_send(&route->direct, json_incref((json_t *)message));
    if (kind == ROUTE_DIRECT || route->cut)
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

    if (update_route(route) != ROUTE_RELAYED)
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

    update_route(route);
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

/* Takes up to `size` bytes of the envelopes that wait. */
static size_t route_collect(struct route *route, char *bytes, size_t size)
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

/* Takes over `message`, which may be NULL. */
static void route_deliver(struct route *route, json_t *message)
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

enum { HANDSHAKE_ROUNDS = 2 };

enum {
    PACKET_MORE = 1, /* more is waiting; from rank 0, the next round follows at once */
    PACKET_LEAVING =
        2, /* the rank has sent all that it will; from rank 0, this round is the last */
};

static size_t packet_size(const struct relay *relay)
{
    return relay->round < HANDSHAKE_ROUNDS ? sizeof(struct packet_header) : sizeof(struct packet);
}

static const struct packet_header *header_of(const struct relay *relay, int rank)
{
    return (const void *)(relay->packets + (size_t)rank * packet_size(relay));
}

static int sender_count(const struct relay *relay)
{
    return relay->options.rank == 0 ? relay->options.ranks : 1;
}

static void report_trouble(const struct relay *relay, const char *trouble)
{
    struct link mux = channel_link(relay->options.mux);

    link_send(&mux, message_trouble(trouble));
}

bool relay_open(struct relay *relay, const struct relay_options *options)
{
    size_t ranks = (size_t)options->ranks;

    *relay = (struct relay){.options = *options, .ends_s = INFINITY};
    relay->packets =
        calloc(ranks, ranks > MUX_RANKS_MAX ? sizeof(struct packet_header) : sizeof(struct packet));
    relay->partial = calloc((size_t)sender_count(relay), sizeof *relay->partial);
    return relay->packets && relay->partial;
}

void relay_close(struct relay *relay, const char *trouble)
{
    struct route *route = relay->options.route;
    struct link mux = channel_link(relay->options.mux);

    if (trouble)
        report_trouble(relay, trouble);
    link_close(&mux);
    if (route) {
        if (route->kind == ROUTE_UNKNOWN)
            route->kind = ROUTE_DIRECT;
        route->cut = true;
    }
    for (int i = 0; relay->partial && i < sender_count(relay); i++)
        buffer_free(&relay->partial[i]);
    free(relay->partial);
    free(relay->packets);
    json_decref(relay->last_ops);
}

static size_t fill_packet(struct relay *relay)
{
    const struct relay_options *options = &relay->options;
    struct packet *packet = &relay->packet;

    if (relay->round < HANDSHAKE_ROUNDS)
        return 0;
    if (options->rank == 0)
        return channel_read(options->mux, packet->bytes, sizeof packet->bytes);
    if (options->route && options->route->kind == ROUTE_RELAYED)
        return route_collect(options->route, packet->bytes, sizeof packet->bytes);
    return 0;
}

static bool has_news(struct relay *relay)
{
    return relay->options.arrivals && arrivals_differ(relay->options.arrivals, &relay->sent);
}

bool relay_hurries(struct relay *relay, double now_s)
{
    if (now_s < relay->hurried_s + RELAY_PERIOD_S || !has_news(relay))
        return false;
    relay->hurried_s = now_s;
    return true;
}

size_t relay_prepare(struct relay *relay, bool leaving, double now_s)
{
    const struct relay_options *options = &relay->options;

    leaving = leaving || !options->route || options->route->closed;
    memset(&relay->packet, 0, sizeof relay->packet);
    size_t length = fill_packet(relay);
    bool more = length == sizeof relay->packet.bytes, last = leaving && !more;

    bool has_arrivals = relay->round >= HANDSHAKE_ROUNDS && has_news(relay);

    if (has_arrivals)
        arrivals_export(options->arrivals, &relay->sent, relay->packet.bytes + length,
                        sizeof relay->packet.bytes - length);
    if (options->rank == 0) {
        relay->left = leaving;
        relay->collecting = has_arrivals && !relay->collecting;
        more |= relay->has_backlog || relay->collecting;
        last = relay->round > 0 && (now_s >= relay->ends_s || options->mux->broken);
    }
    relay->packet.header = (struct packet_header){
        .version = WIRE_VERSION,
        .flags = (more ? PACKET_MORE : 0) | (last ? PACKET_LEAVING : 0),
        .length = (uint16_t)length,
        .session_id = options->session_id,
    };
    return packet_size(relay);
}

static bool can_join(const struct packet_header *header)
{
    return header->version == WIRE_VERSION && header->session_id;
}

static void report_missing_rank(const struct relay *relay, int rank)
{
    struct link mux = channel_link(relay->options.mux);
    struct error error;

    error_set(&error, false, "rank %d %s", rank,
              header_of(relay, rank)->version == WIRE_VERSION ? "is not under wattshed run"
                                                              : "has another version of Wattshed");
    link_send(&mux, message_of_type(MESSAGE_BE_MAIN));
    report_trouble(relay, error.text);
}

/* Whether there is anything to relay: all ranks have a session, and not all the same one. */
static bool check_ranks(const struct relay *relay)
{
    const struct relay_options *options = &relay->options;
    bool has_remote = false;

    for (int rank = 1; rank < options->ranks; rank++) {
        if (!can_join(header_of(relay, rank))) {
            report_missing_rank(relay, rank);
            return false;
        }
        has_remote |= header_of(relay, rank)->session_id != options->session_id;
    }
    return has_remote && options->ranks <= MUX_RANKS_MAX;
}

static void read_handshake(struct relay *relay)
{
    const struct relay_options *options = &relay->options;
    const struct packet_header *first = header_of(relay, 0);

    if (options->route)
        options->route->kind = can_join(first) && first->session_id != options->session_id
                                   ? ROUTE_RELAYED
                                   : ROUTE_DIRECT;
    if (!can_join(first))
        report_missing_rank(relay, 0);
    else if (options->rank == 0 && !check_ranks(relay))
        relay->ends_s = -INFINITY;
}

static void forward_line(struct relay *relay, const char *line, size_t length)
{
    const struct relay_options *options = &relay->options;

    if (options->rank == 0) {
        channel_write(options->mux, line, length);
        return;
    }
    json_t *envelope = json_loadb(line, length, 0, NULL);
    route_deliver(options->route, mux_unwrap(envelope, options->rank, &relay->last_ops));
    json_decref(envelope);
}

static bool forward_packet(struct relay *relay, int sender)
{
    const struct packet *packet = (const void *)header_of(relay, sender);
    struct buffer *partial = &relay->partial[sender];
    size_t taken = 0;

    if (packet->header.version != WIRE_VERSION || packet->header.length > sizeof packet->bytes ||
        partial->size > SESSION_MESSAGE_LIMIT ||
        !buffer_add(partial, packet->bytes, packet->header.length))
        return false;
    for (size_t length; (length = buffer_line(partial, taken)); taken += length)
        forward_line(relay, partial->bytes + taken, length);
    buffer_discard(partial, taken);
    if (relay->options.arrivals)
        arrivals_import(relay->options.arrivals, sender ? NULL : &relay->sent,
                        packet->bytes + packet->header.length,
                        sizeof packet->bytes - packet->header.length);
    return true;
}

static void receive_from_ranks(struct relay *relay, double now_s)
{
    int ranks = relay->options.ranks, left = relay->left;
    bool sound = true;

    relay->has_backlog = false;
    for (int rank = 1; sound && rank < ranks; rank++) {
        unsigned flags = header_of(relay, rank)->flags;

        relay->has_backlog |= (flags & PACKET_MORE) != 0;
        left += (flags & PACKET_LEAVING) != 0;
        sound = forward_packet(relay, rank);
    }
    if (!sound)
        report_trouble(relay, "the job's all-gather corrupts its data");
    if (left || !sound)
        relay->ends_s = lesser(relay->ends_s, now_s + (sound && left < ranks ? RELAY_GRACE_S : 0));
    channel_drain(relay->options.mux, RELAY_PERIOD_S);
}

enum next_round relay_receive(struct relay *relay, double now_s)
{
    struct route *route = relay->options.route;
    unsigned flags = header_of(relay, 0)->flags;
    bool handshake = relay->round < HANDSHAKE_ROUNDS;

    /* Going on without rank 0's header would mean calls of a size that the others may not make. */
    if (relay->round > 0 && (!route || header_of(relay, 0)->version != WIRE_VERSION))
        return NO_ROUND;
    if (relay->round == 0)
        read_handshake(relay);
    else if (!handshake && relay->options.rank == 0)
        receive_from_ranks(relay, now_s);
    else if (!handshake && route->kind == ROUTE_RELAYED && !route->cut && !forward_packet(relay, 0))
        route->cut = true;

    if (relay->round++ > 0 && flags & PACKET_LEAVING)
        return NO_ROUND;
    return handshake || flags & PACKET_MORE ? ROUND_AT_ONCE : ROUND_AFTER_PERIOD;
}

bool relay_is_needed(const struct relay *relay)
{
    return relay->options.rank == 0 && relay->round > 0 && relay->ends_s == INFINITY;
}
