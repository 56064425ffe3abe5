/* A question for the daemon, on a connection of its own. */
#pragma once

#include "base/channel.h"
#include "daemon/client/requests.h"

struct daemon_query {
    struct channel channel;
    struct link link;
    double asked_s;
};

/* Takes over `request`. If it succeeds, finish the query. */
bool daemon_query_start(struct daemon_query *query, json_t *request, struct error *error);

/* Waits for the result, which is the caller's to free. */
json_t *daemon_query_finish(struct daemon_query *query, struct error *error);

json_t *daemon_query_status(struct error *error);

/* What a session has told the daemon of its job's saving. A zeroed one has told nothing. */
struct saving_notice {
    struct estimate told_j;
    double told_s;
};

/* Tells it the total so far, if it has a margin: every few seconds, and always if it is the last.
 */
void saving_notice_send(struct saving_notice *notice, const char *socket, const char *uuid,
                        struct estimate saved_j, bool is_last);
