#include "rank/mux.h"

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
static bool post(struct remote_rank *remote, json_t *message, bool same_ops)
{
    struct mux *mux = remote->mux;
    json_int_t rank = remote - mux->remotes;
    struct envelope envelope;

    while (read_envelope(json_array_get(mux->outbox, remote->last_envelope++), &envelope))
        if (envelope.same_ops == same_ops && json_equal(envelope.message, message))
            return json_array_append_new(envelope.ranks, json_integer(rank)) == 0;

    envelope = (struct envelope){json_pack("[I]", rank), message, same_ops};
    bool posted = json_array_append_new(mux->outbox, message_envelope(&envelope)) == 0;
    json_decref(envelope.ranks);
    return posted;
}

static void remote_send(void *self, const json_t *message)
{
    struct remote_rank *remote = self;
    json_t *copy = json_copy((json_t *)message);
    bool same_ops = json_equal(json_object_get(message, "ops"), remote->last_ops);

    if (same_ops)
        json_object_del(copy, "ops");
    else
        remember_ops(message, &remote->last_ops);
    remote->mux->ended |= !post(remote, copy, same_ops);
    json_decref(copy);
}

static enum arrival remote_receive(void *self, json_t **message)
{
    struct remote_rank *remote = self;

    *message = json_incref(json_array_get(remote->inbox, 0));
    if (json_array_remove(remote->inbox, 0) == 0)
        return ARRIVED;
    return remote->mux->ended ? LINK_ENDED : NOTHING_YET;
}

static void remote_close(void *self)
{
    struct remote_rank *remote = self;

    json_decref(remote->inbox);
    json_decref(remote->last_ops);
    *remote = (struct remote_rank){0};
}

void mux_take(struct mux *mux, const json_t *message)
{
    static const struct link_methods methods = {remote_send, remote_receive, remote_close};
    struct envelope envelope;
    json_int_t rank = read_envelope(message, &envelope)
                          ? json_integer_value(json_array_get(envelope.ranks, 0))
                          : -1;

    mux->ended |= rank < 0 || rank >= MUX_RANKS_MAX;
    if (mux->ended)
        return;
    struct remote_rank *remote = &mux->remotes[rank];
    if (!remote->link.self)
        *remote = (struct remote_rank){{remote, &methods}, .mux = mux, .inbox = json_array()};
    if (!mux->outbox)
        mux->outbox = json_array();
    mux->remote_count = max_int(mux->remote_count, (int)rank + 1);
    mux->ended = json_array_append(remote->inbox, envelope.message) < 0;
}

void mux_flush(struct mux *mux, const struct link *link)
{
    for (size_t i = 0; i < json_array_size(mux->outbox); i++)
        link_send(link, json_incref(json_array_get(mux->outbox, i)));
    json_array_clear(mux->outbox);
    for (int i = 0; i < mux->remote_count; i++)
        mux->remotes[i].last_envelope = 0;
}

void mux_free(struct mux *mux)
{
    for (int i = 0; i < mux->remote_count; i++)
        link_close(&mux->remotes[i].link);
    json_decref(mux->outbox);
}

static bool is_listed(const json_t *ranks, int rank)
{
    for (size_t i = 0; i < json_array_size(ranks); i++)
        if (json_integer_value(json_array_get(ranks, i)) == rank)
            return true;
    return false;
}

json_t *mux_unwrap(const json_t *message, int rank, json_t **last_ops)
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
