/* A connection to the daemon, and who the kernel says is at its other end. */
#pragma once

#include <stdatomic.h>

#include "base/channel.h"
#include "daemon/context.h"

/* The lobby's thread has a client until it passes it to a GPU state, and then only that has. */
enum whereabouts { NOWHERE, IN_LOBBY, AT_GPU_STATE };

struct client {
    _Atomic(enum whereabouts) where;
    uid_t user;
    pid_t pid; /* 0 if it is in a namespace that we cannot see into */
    struct channel channel;
    struct link link;
    json_t *request;     /* that is waiting to be served, or NULL */
    double since_s;      /* when it came, or last asked */
    struct client *next; /* in a GPU state's queue */
};

/* Takes over the descriptor, even if it fails: which it does for a user who is not served. */
bool client_open(struct client *client, int descriptor, const struct daemon_context *daemon_context,
                 struct error *error);

/* Sends a last message, which may be NULL, and frees the client's place. */
void client_dismiss(struct client *client, json_t *message);

/* Spaces events out to a rate, with a second's worth at once. A zeroed quota is unspent. */
struct quota {
    double free_s; /* before which no more may be spent */
};

static inline void quota_spend(struct quota *quota, int count, int per_s, double now_s)
{
    quota->free_s = greater(quota->free_s, now_s - 1) + (double)count / per_s;
}
