#include "rank/relay.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "rank/mux.h"

enum { GREETING_ROUNDS = 2 };

enum {
    PART_MORE = 1,    /* more is waiting; from rank 0, the next round follows at once */
    PART_LEAVING = 2, /* the rank has said all that it will; from rank 0, this round is the last */
};

static size_t part_size(const struct relay *relay)
{
    return relay->round < GREETING_ROUNDS ? sizeof(struct part_header) : sizeof(struct part);
}

static const struct part_header *header_of(const struct relay *relay, int rank)
{
    return (const void *)(relay->parts + (size_t)rank * part_size(relay));
}

static int speakers(const struct relay *relay)
{
    return relay->options.rank == 0 ? relay->options.ranks : 1;
}

static void tell_leader(const struct relay *relay, const char *trouble)
{
    struct link mux = channel_link(relay->options.mux);

    link_send(&mux, message_trouble(trouble));
}

bool relay_open(struct relay *relay, const struct relay_options *options)
{
    size_t ranks = (size_t)options->ranks;

    *relay = (struct relay){.options = *options, .ends_s = INFINITY};
    relay->parts =
        calloc(ranks, ranks > MUX_RANKS_MAX ? sizeof(struct part_header) : sizeof(struct part));
    relay->partial = calloc((size_t)speakers(relay), sizeof *relay->partial);
    return relay->parts && relay->partial;
}

void relay_close(struct relay *relay, const char *trouble)
{
    struct route *route = relay->options.route;
    struct link mux = channel_link(relay->options.mux);

    if (trouble)
        tell_leader(relay, trouble);
    link_close(&mux);
    if (route) {
        if (route->way == WAY_UNKNOWN)
            route->way = WAY_DIRECT;
        route->cut = true;
    }
    for (int i = 0; relay->partial && i < speakers(relay); i++)
        buffer_free(&relay->partial[i]);
    free(relay->partial);
    free(relay->parts);
    json_decref(relay->last_ops);
}

static size_t fill_part(struct relay *relay)
{
    const struct relay_options *options = &relay->options;
    struct part *part = &relay->part;

    if (relay->round < GREETING_ROUNDS)
        return 0;
    if (options->rank == 0)
        return channel_read(options->mux, part->bytes, sizeof part->bytes);
    if (options->route && options->route->way == WAY_RELAYED)
        return route_collect(options->route, part->bytes, sizeof part->bytes);
    return 0;
}

size_t relay_speak(struct relay *relay, bool leaving, double now_s)
{
    const struct relay_options *options = &relay->options;

    leaving = leaving || !options->route || options->route->closed;
    memset(&relay->part, 0, sizeof relay->part);
    size_t length = fill_part(relay);
    bool more = length == sizeof relay->part.bytes, last = leaving && !more;

    if (options->rank == 0) {
        relay->left = leaving;
        more |= relay->hurry;
        last = relay->round > 0 && (now_s >= relay->ends_s || options->mux->broken);
    }
    relay->part.header = (struct part_header){
        .version = WIRE_VERSION,
        .flags = (more ? PART_MORE : 0) | (last ? PART_LEAVING : 0),
        .length = (uint16_t)length,
        .run = options->run,
    };
    return part_size(relay);
}

static bool can_join(const struct part_header *header)
{
    return header->version == WIRE_VERSION && header->run;
}

static void name_absentee(const struct relay *relay, int rank)
{
    struct link mux = channel_link(relay->options.mux);
    struct error error;

    error_set(&error, false, "rank %d %s", rank,
              header_of(relay, rank)->version == WIRE_VERSION ? "is not under wattshed run"
                                                              : "has another version of Wattshed");
    link_send(&mux, message_of_type(MESSAGE_LEAD));
    tell_leader(relay, error.text);
}

/* Whether there is anything to relay: all ranks can be led, and some are under another run. */
static bool call_roll(const struct relay *relay)
{
    const struct relay_options *options = &relay->options;
    bool scattered = false;

    for (int rank = 1; rank < options->ranks; rank++) {
        if (!can_join(header_of(relay, rank))) {
            name_absentee(relay, rank);
            return false;
        }
        scattered |= header_of(relay, rank)->run != options->run;
    }
    return scattered && options->ranks <= MUX_RANKS_MAX;
}

static void greet(struct relay *relay)
{
    const struct relay_options *options = &relay->options;
    const struct part_header *first = header_of(relay, 0);

    if (options->route)
        options->route->way =
            can_join(first) && first->run != options->run ? WAY_RELAYED : WAY_DIRECT;
    if (!can_join(first))
        name_absentee(relay, 0);
    else if (options->rank == 0 && !call_roll(relay))
        relay->ends_s = -INFINITY;
}

static void pass_line(struct relay *relay, const char *line, size_t length)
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

static bool pass_part(struct relay *relay, int speaker)
{
    const struct part *part = (const void *)header_of(relay, speaker);
    struct buffer *partial = &relay->partial[speaker];
    size_t taken = 0;

    if (part->header.version != WIRE_VERSION || part->header.length > sizeof part->bytes ||
        partial->size > LEADER_MESSAGE_LIMIT ||
        !buffer_add(partial, part->bytes, part->header.length))
        return false;
    for (size_t length; (length = buffer_line(partial, taken)); taken += length)
        pass_line(relay, partial->bytes + taken, length);
    buffer_discard(partial, taken);
    return true;
}

static void hear_ranks(struct relay *relay, double now_s)
{
    int ranks = relay->options.ranks, left = relay->left;
    bool sound = true;

    relay->hurry = false;
    for (int rank = 1; sound && rank < ranks; rank++) {
        unsigned flags = header_of(relay, rank)->flags;

        relay->hurry |= (flags & PART_MORE) != 0;
        left += (flags & PART_LEAVING) != 0;
        sound = pass_part(relay, rank);
    }
    if (!sound)
        tell_leader(relay, "the job's all-gather garbles what it carries");
    if (left || !sound)
        relay->ends_s = lesser(relay->ends_s, now_s + (sound && left < ranks ? RELAY_GRACE_S : 0));
    channel_drain(relay->options.mux, RELAY_PERIOD_S);
}

enum next_round relay_listen(struct relay *relay, double now_s)
{
    struct route *route = relay->options.route;
    unsigned flags = header_of(relay, 0)->flags;
    bool greeting = relay->round < GREETING_ROUNDS;

    /* Going on without rank 0's word would mean calls of a size that the others may not make. */
    if (relay->round > 0 && (!route || header_of(relay, 0)->version != WIRE_VERSION))
        return NO_ROUND;
    if (relay->round == 0)
        greet(relay);
    else if (!greeting && relay->options.rank == 0)
        hear_ranks(relay, now_s);
    else if (!greeting && route->way == WAY_RELAYED && !route->cut && !pass_part(relay, 0))
        route->cut = true;

    if (relay->round++ > 0 && flags & PART_LEAVING)
        return NO_ROUND;
    return greeting || flags & PART_MORE ? ROUND_AT_ONCE : ROUND_AFTER_PERIOD;
}

bool relay_is_needed(const struct relay *relay)
{
    return relay->options.rank == 0 && relay->round > 0 && relay->ends_s == INFINITY;
}
