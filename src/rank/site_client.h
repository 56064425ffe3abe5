/* Passes claims from the main session to a rank's lease, and its power cap the other way. */
#pragma once

#include "daemon/client/lease_client.h"
#include "rank/gate.h"
#include "rank/messages.h"

/* A zeroed site client says nothing until its lease has a power cap, or it gets a site order. */
struct site_client {
    struct site_order site_order;
    bool has_sent;
    struct cap_status sent;
};

void site_client_receive(struct site_client *client, struct gate *gate, const json_t *message,
                         double now_s);

struct stream_place {
    long step;    /* that the GPU is in; -1 before the first */
    bool is_idle; /* it has passed all its marks */
};

void site_client_poll(struct site_client *client, struct gate *gate, struct lease_client *lease,
                      const struct link *session, struct stream_place place);
