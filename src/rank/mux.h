/*
 * Multiplexes one connection: rank 0 carries the messages of all ranks under other sessions, and
 * the main session sees a link for each. Every rank receives all that goes down the multiplexer, so
 * a message for several goes once, and operations that a rank has had already do not go again.
 */
#pragma once

#include "base/link.h"
#include "rank/messages.h"

enum { MUX_RANKS_MAX = 1024 };

struct remote_rank {
    struct link link; /* has no connection until its rank has sent a message */
    struct mux *mux;
    json_t *inbox;
    json_t *last_ops;
    size_t last_envelope; /* of those in the outbox, counting from 1 */
};

/* A zeroed multiplexer is ready for use. */
struct mux {
    struct remote_rank remotes[MUX_RANKS_MAX];
    int remote_count;
    json_t *outbox;
    bool ended; /* set it, and each link ends once its messages have been read */
};

/* Hands an envelope's message to its sender's link. */
void mux_take(struct mux *mux, const json_t *message);

/* Sends what the links have been given since the last time. */
void mux_flush(struct mux *mux, const struct link *link);
void mux_free(struct mux *mux);

/*
 * The far end: returns the message that an envelope holds for `rank`, whole again, or NULL.
 * `*last_ops` starts as NULL, and is the caller's to release.
 */
json_t *mux_unwrap(const json_t *message, int rank, json_t **last_ops);
