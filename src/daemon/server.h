/*
 * The daemon's threads. The caller's runs the listener, and each GPU has a worker and a monitor, so
 * one that hangs stalls nothing else.
 */
#pragma once

#include "daemon/listener.h"
#include "gpu/visible_gpus.h"

#define SERVER_STOP_S 5 /* how long a stopping server waits for the driver */

/* Start with the context and the three descriptors. Threads that hang use it for ever. */
struct server {
    struct daemon_context context;
    int descriptor;     /* of the listening socket */
    int stop_events[2]; /* or -1: the server stops when one becomes readable */

    struct listener listener;
    pthread_t threads[2 * VISIBLE_GPUS_MAX];
    int thread_count;
};

/* Restores what dead daemons have left, starts the GPUs' threads, and in a site caps them. */
bool server_open(struct server *server, struct error *error);

/* For a server that could not be opened: it will only tell each client why. */
void server_refuse_all(struct server *server, const char *fault);

/* Returns once it has been told to stop. */
void server_run(struct server *server);

/* Ends every lease and grant. Fails if a GPU may not be as it was found, or at its fallback. */
bool server_close(struct server *server, struct error *error);
