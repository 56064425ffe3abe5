/*
 * A rank's link to a leader that may be under another `run`. Until the relay has found that out,
 * messages go to the rank's own run, and copies wait in case they must go further.
 *
 * One thread uses the link, and the relay's thread the functions after it.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/buffer.h"
#include "base/link.h"

enum way { WAY_UNKNOWN, WAY_DIRECT, WAY_RELAYED };

struct route {
    int rank;
    struct link direct; /* to the rank's own run */
    _Atomic enum way way;
    atomic_bool closed; /* by the rank */
    atomic_bool cut;    /* nothing more will be relayed */

    pthread_mutex_t mutex; /* for these two */
    struct buffer outbox;
    json_t *inbox;
};

/* Takes over `direct`. Another run's leader is told of `no_control_reason`, unless that is NULL. */
struct link route_open(struct route *route, int rank, struct link direct,
                       const char *no_control_reason);

/* Takes up to `size` bytes of the envelopes that wait. */
size_t route_collect(struct route *route, char *bytes, size_t size);

/* Takes over `message`, which may be NULL. */
void route_deliver(struct route *route, json_t *message);

/* Call once both threads are done with it. */
void route_free(struct route *route);
