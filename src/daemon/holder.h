/* The conversation with the client that holds a lease. */
#pragma once

#include "daemon/connection.h"
#include "daemon/lease.h"

enum request_fate { REQUEST_DONE, REQUEST_REFUSED, REQUEST_SUPERSEDED, REQUEST_FATES };

struct holder {
    struct client *client; /* NULL if there is none */
    double heard_s;
    struct quota quota;
    bool has_more; /* to say than was heard at once */
};

/*
 * Answers what has piled up, unless the client is over its rate, and counts the requests by their
 * fate. Returns false once it has gone, or has broken the protocol.
 */
bool holder_hear(struct holder *holder, struct lease *lease, double now_s,
                 long fates[static REQUEST_FATES]);
