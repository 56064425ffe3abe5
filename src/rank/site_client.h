/* A rank's part in a site: claims go from its leader to its lease, and power caps the other way. */
#pragma once

#include "daemon/client/lease_client.h"
#include "rank/cap_messages.h"
#include "rank/pause_gate.h"

/* A zeroed site client says nothing until its lease is in a site, or it is briefed. */
struct site_client {
    struct gate gate;
    struct site_order site_order;
    bool has_told;
    struct cap_status told;
};

void site_client_hear(struct site_client *site_client, const json_t *message, double now_s);

/* `is_idle` says that the stream has passed all its marks. */
void site_client_poll(struct site_client *site_client, struct lease_client *lease_client,
                      const struct link *leader, bool is_idle);
