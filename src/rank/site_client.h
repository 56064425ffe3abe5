/* Passes claims from the main session to a rank's lease, and its power cap the other way. */
#pragma once

#include <stdatomic.h>

#include "daemon/client/lease_client.h"
#include "rank/messages.h"

/*
 * Where a training thread waits out a pause. The polling thread shuts the gate before one step, and
 * only for a while: the training thread keeps the time itself, so nobody can leave it waiting.
 * A zeroed gate is open.
 */
struct gate {
    _Atomic long shut_before; /* a step, or 0 */
    _Atomic double opens_s;

    /* Only the training thread writes these. */
    _Atomic long next_step;
    atomic_bool waiting;
    double since_s, waited_s;
};

/* A `step` of 0 opens it. */
void gate_shut(struct gate *gate, long step, double until_s);

/* Whether the next step has to wait. Ask until it does not. */
bool gate_holds(struct gate *gate, double now_s);

/* Counts a step as launched, and returns how long it had waited. */
double gate_pass(struct gate *gate);

/* A zeroed site client says nothing until its lease has a power cap, or it gets a site order. */
struct site_client {
    struct gate gate;
    struct site_order site_order;
    bool has_sent;
    struct cap_status sent;
};

void site_client_receive(struct site_client *client, const json_t *message, double now_s);

/* `is_idle` says that the stream has passed all its marks. */
void site_client_poll(struct site_client *client, struct lease_client *lease,
                      const struct link *session, bool is_idle);
