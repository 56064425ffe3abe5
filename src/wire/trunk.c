#include "wire/trunk.h"

/* A baseline order has no operations, and leaves the plan's remembered for afterwards. */
static void remember_ops(const json_t *message, json_t **last_ops)
{
    json_t *ops = json_object_get(message, "ops");

    if (json_array_size(ops) == 0)
        return;
    json_decref(*last_ops);
    *last_ops = json_incref(ops);
}

/* A rank's messages must stay in order, so it joins only an envelope that follows its last. */
static bool post(struct branch *branch, json_t *message, bool same_ops)
{
    struct trunk *trunk = branch->trunk;
    json_int_t rank = branch - trunk->branches;
    struct envelope envelope;

    while (read_envelope(json_array_get(trunk->outbox, branch->last_envelope++), &envelope))
        if (envelope.same_ops == same_ops && json_equal(envelope.message, message))
            return json_array_append_new(envelope.ranks, json_integer(rank)) == 0;

    envelope = (struct envelope){json_pack("[I]", rank), message, same_ops};
    bool posted = json_array_append_new(trunk->outbox, message_envelope(&envelope)) == 0;
    json_decref(envelope.ranks);
    return posted;
}

static void branch_send(void *self, const json_t *message)
{
    struct branch *branch = self;
    json_t *copy = json_copy((json_t *)message);
    bool same_ops = json_equal(json_object_get(message, "ops"), branch->last_ops);

    if (same_ops)
        json_object_del(copy, "ops");
    else
        remember_ops(message, &branch->last_ops);
    branch->trunk->ended |= !post(branch, copy, same_ops);
    json_decref(copy);
}

static enum arrival branch_receive(void *self, json_t **message)
{
    struct branch *branch = self;

    *message = json_incref(json_array_get(branch->inbox, 0));
    if (json_array_remove(branch->inbox, 0) == 0)
        return ARRIVED;
    return branch->trunk->ended ? LINK_ENDED : NOTHING_YET;
}

static void branch_close(void *self)
{
    struct branch *branch = self;

    json_decref(branch->inbox);
    json_decref(branch->last_ops);
    *branch = (struct branch){0};
}

void trunk_take(struct trunk *trunk, const json_t *message)
{
    static const struct link_methods methods = {branch_send, branch_receive, branch_close};
    struct envelope envelope;
    json_int_t rank = read_envelope(message, &envelope)
                          ? json_integer_value(json_array_get(envelope.ranks, 0))
                          : -1;

    trunk->ended |= rank < 0 || rank >= TRUNK_RANKS_MAX;
    if (trunk->ended)
        return;
    struct branch *branch = &trunk->branches[rank];
    if (!branch->link.self)
        *branch = (struct branch){{branch, &methods}, .trunk = trunk, .inbox = json_array()};
    if (!trunk->outbox)
        trunk->outbox = json_array();
    trunk->branch_count = max_int(trunk->branch_count, (int)rank + 1);
    trunk->ended = json_array_append(branch->inbox, envelope.message) < 0;
}

void trunk_flush(struct trunk *trunk, const struct link *link)
{
    for (size_t i = 0; i < json_array_size(trunk->outbox); i++)
        link_send(link, json_incref(json_array_get(trunk->outbox, i)));
    json_array_clear(trunk->outbox);
    for (int i = 0; i < trunk->branch_count; i++)
        trunk->branches[i].last_envelope = 0;
}

void trunk_free(struct trunk *trunk)
{
    for (int i = 0; i < trunk->branch_count; i++)
        link_close(&trunk->branches[i].link);
    json_decref(trunk->outbox);
}

static bool is_listed(const json_t *ranks, int rank)
{
    for (size_t i = 0; i < json_array_size(ranks); i++)
        if (json_integer_value(json_array_get(ranks, i)) == rank)
            return true;
    return false;
}

json_t *trunk_unwrap(const json_t *message, int rank, json_t **last_ops)
{
    struct envelope envelope;

    if (!read_envelope(message, &envelope) || !is_listed(envelope.ranks, rank))
        return NULL;
    if (!envelope.same_ops)
        remember_ops(envelope.message, last_ops);
    else if (json_object_set(envelope.message, "ops", *last_ops) < 0)
        return NULL;
    return json_incref(envelope.message);
}
