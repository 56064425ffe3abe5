/* A connection to the daemon, and who the kernel says is at its other end. */
#pragma once

#include <stdatomic.h>

#include "base/channel.h"
#include "daemon/context.h"

/* A client belongs to the listener's thread until that passes it to a GPU's worker. */
enum client_place { DISCONNECTED, AT_LISTENER, AT_WORKER };

struct client {
    _Atomic(enum client_place) where;
    uid_t user;
    pid_t pid; /* 0 if it is in a namespace that we cannot see into */
    struct channel channel;
    struct link link;
    json_t *request;     /* that is waiting to be served, or NULL */
    double since_s;      /* when it came, or last asked */
    struct client *next; /* in a worker's queue */
};

/* Takes over the descriptor even on failure. It fails for a user who is not allowed. */
bool client_open(struct client *client, int descriptor, const struct daemon_context *context,
                 struct error *error);

/* Sends a last message, which may be NULL, and frees the client's slot. */
void client_close(struct client *client, json_t *message);

/* A rate limit, which allows a burst of one second's worth. A zeroed quota is unspent. */
struct quota {
    double free_s; /* before which no more may be spent */
};

static inline void quota_spend(struct quota *quota, int count, int per_s, double now_s)
{
    quota->free_s = greater(quota->free_s, now_s - 1) + (double)count / per_s;
}
