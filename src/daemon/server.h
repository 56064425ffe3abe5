/* Serves leases over a Unix socket. Each client has a thread, so a hung GPU stalls no other. */
#pragma once

#include <stdatomic.h>

#include "daemon/lease.h"

#define SERVER_STOP_S 5 /* how long a stopping server waits for the driver */

struct server {
    struct landlord landlord;
    const char *fault;  /* if set, why no lease can be given */
    uid_t allowed_user; /* besides root and the daemon's own */
    void (*log)(const struct error *error);

    int listener;
    int stop_events[2]; /* descriptors, or -1: the server stops when one becomes readable */

    int stopping;
    atomic_int threads;
};

/* Returns once stopped, with whether every lease ended. If not, threads still use `server`. */
bool server_run(struct server *server, struct error *error);
