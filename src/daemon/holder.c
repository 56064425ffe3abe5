#include "daemon/holder.h"

#include "daemon/client/requests.h"

enum { PILE_MAX = 256 };

struct pile {
    int count;
    json_t *requests[PILE_MAX];
    enum message_type types[PILE_MAX];
};

static bool is_superseded(const struct pile *pile, int at)
{
    enum message_type type = pile->types[at];

    if (type == MESSAGE_CLOCK || type == MESSAGE_MEMORY || type == MESSAGE_LIMIT)
        for (int later = at + 1; later < pile->count; later++)
            if (pile->types[later] == type)
                return true;
    return false;
}

static json_t *answer(const struct pile *pile, int at, struct lease *lease, long *fates)
{
    if (pile->types[at] == MESSAGE_BEAT)
        return NULL;
    if (is_superseded(pile, at)) {
        fates[REQUEST_SUPERSEDED]++;
        return message_superseded();
    }
    json_t *reply = lease_answer(lease, pile->requests[at]);
    fates[message_type(reply) == MESSAGE_DONE ? REQUEST_DONE : REQUEST_REFUSED]++;
    return reply;
}

bool holder_hear(struct holder *holder, struct lease *lease, double now_s,
                 long fates[static REQUEST_FATES])
{
    struct link *link = &holder->client->link;
    enum arrival arrival = NOTHING_YET;
    struct pile pile;

    if (now_s < holder->quota.free_s)
        return true;
    for (pile.count = 0; pile.count < PILE_MAX; pile.count++) {
        arrival = link_receive(link, &pile.requests[pile.count]);
        if (arrival != ARRIVED)
            break;
        pile.types[pile.count] = message_type(pile.requests[pile.count]);
    }
    for (int i = 0; i < pile.count; i++) {
        if (arrival != LINK_ENDED)
            link_send(link, answer(&pile, i, lease, fates));
        json_decref(pile.requests[i]);
    }

    holder->has_more = arrival == ARRIVED;
    if (pile.count && !daemon_context_trusts(lease->daemon_context, holder->client->user))
        quota_spend(&holder->quota, pile.count, lease->daemon_context->config.requests_per_s,
                    now_s);
    if (pile.count)
        holder->heard_s = greater(now_s, holder->quota.free_s);
    return arrival != LINK_ENDED && !holder->client->channel.broken;
}
