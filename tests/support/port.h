/* One end of a link that is a pair of queues in memory. */
#pragma once

#include "base/link.h"

struct port {
    json_t *inbox;
    struct port *peer;
    bool closed;
};

/* If set, it is shown every message that any port sends. */
extern void (*port_observer)(const json_t *message);

void ports_join(struct port *a, struct port *b);
void ports_free(struct port *a, struct port *b);
struct link port_link(struct port *port);

/* Whether a message or the link's end waits to be received. */
bool port_has_news(const struct port *port);
