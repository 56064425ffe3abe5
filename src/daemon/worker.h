/*
 * The thread that changes one GPU. It has the socket of the lease's holder, so a request goes from
 * there to the driver without passing through another thread.
 */
#pragma once

#include "daemon/cap.h"

struct worker {
    struct gpu_state *gpu_state;
    const struct daemon_context *daemon_context;
    int index;
    struct lease lease; /* which keeps the GPU's handle */
    struct cap cap;
    struct holder holder;
    struct worklog log; /* as it will next be posted */
    double tended_s;
    bool finished;
};

void worker_open(struct worker *worker, struct gpu_state *gpu_state);

/* Does all that is due. Returns false once the GPU state is closing, and the lease has ended. */
bool worker_turn(struct worker *worker);

/* Takes turns, and sleeps between them. */
void worker_run(struct gpu_state *gpu_state);
