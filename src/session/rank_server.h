/* A socket at which a job's processes reach their session. Rank 0 relays for other nodes. */
#pragma once

#include "base/channel.h"
#include "base/file.h"
#include "rank/mux.h"
#include "session/rank_table.h"

struct rank_connection {
    struct link link; /* free while it has no `self` */
    struct channel channel;
    struct mux *mux; /* once an envelope has come */
};

/* One with a `listener` of -1 has no socket, and can be waited on and closed all the same. */
struct rank_server {
    struct path folder, socket;
    int listener;
    struct rank_connection connections[CONNECTIONS_MAX];
    int count;
};

bool rank_server_open(struct rank_server *server, struct error *error);
void rank_server_close(struct rank_server *server);

/*
 * Sends what is due, and waits until a process or the descriptor `other` has something. Returns
 * whether `other` has.
 */
bool rank_server_wait(struct rank_server *server, int other, double patience_s);

/* Takes what has come on a link, and returns false once that has ended. */
typedef bool link_handler(void *self, struct link *link, bool remote);

/* Accepts new connections, and calls `receive` for every link. */
void rank_server_receive(struct rank_server *server, link_handler *receive, void *self);
