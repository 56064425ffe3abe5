/*
 * The thread that changes one GPU. It has the socket of the lease's client, so a request goes from
 * there to the driver without passing through another thread.
 */
#pragma once

#include "daemon/cap.h"

struct lease_connection {
    struct client *client; /* NULL if there is none */
    double active_s;
    struct quota quota;
    bool has_more; /* more requests are waiting than were read at once */
};

struct worker {
    struct gpu_state *gpu;
    const struct daemon_context *context;
    struct lease lease; /* which keeps the GPU's handle */
    struct cap cap;
    struct lease_connection connection;
    struct worker_status status; /* as it will next be published */
    double checked_s;
    bool finished;
};

void worker_open(struct worker *worker, struct gpu_state *gpu);

/* Does all that is due. Returns false once the daemon is stopping, and the lease has ended. */
bool worker_turn(struct worker *worker);

/* The thread's function, for a `struct gpu_state`. It takes turns, and sleeps between them. */
void *worker_run(void *gpu);
