/*
 * A lease group in real time: its connections to the daemon, and the socket and thread at which it
 * serves the job's ranks.
 */
#pragma once

#include "session/lease_group.h"
#include "session/rank_server.h"
#include "session/recorder.h"

struct lease_holder {
    struct lease_group *leases;
    struct channel channels[VISIBLE_GPUS_MAX];
    struct rank_server proxy;
    pthread_t proxy_thread;
    int proxy_stop; /* an event, or -1 without a thread */
};

void lease_holder_open(struct lease_holder *holder, struct lease_group *leases);

/* Asks the daemon at `socket` for a lease on each GPU that is recorded. A dry run asks nobody. */
bool lease_holder_request(struct lease_holder *holder, const struct recorder *recorder,
                          const char *socket, struct error *error);

/* Waits until no request is under way. */
void lease_holder_await(struct lease_holder *holder, double patience_s);

/* Starts the thread, which answers ranks and keeps the leases while the session is held up. */
bool lease_holder_serve(struct lease_holder *holder, struct error *error);

/* Stops that, restores the GPUs and ends the leases. */
void lease_holder_close(struct lease_holder *holder);
