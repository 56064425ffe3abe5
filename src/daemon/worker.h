/*
 * The thread that changes one GPU. It has the socket of the lease's holder, so a request goes from
 * there to the driver without passing through another thread.
 */
#pragma once

#include "daemon/cap.h"

struct worker {
    struct station *station;
    const struct landlord *landlord;
    int index;
    struct lease lease; /* which keeps the GPU's handle */
    struct cap cap;
    struct holder holder;
    struct worklog log; /* as it will next be posted */
    double tended_s;
    bool finished;
};

void worker_open(struct worker *worker, struct station *station);

/* Does all that is due. Returns false once the station is closing, and the lease has ended. */
bool worker_turn(struct worker *worker);

/* Takes turns, and sleeps between them. */
void worker_run(struct station *station);
