/* The socket at which a job's ranks reach their run, and rank 0 brings those under other runs. */
#pragma once

#include "base/channel.h"
#include "base/file.h"
#include "rank/mux.h"
#include "session/rank_table.h"

enum { LINES_MAX = RANK_TABLE_MAX + 1 };

/* What the relay adds to the leader's round trip: a period each way, and time for long messages. */
#define DETOUR_S 0.5

/* A leader or a recorder. `hear` takes what has come, and returns false once the link has ended. */
struct audience {
    void *self;
    bool (*hear)(void *self, struct link *link);
};

struct line {
    struct link link; /* the audience's; free while it has no connection */
    struct channel channel;
    struct mux *mux; /* once an envelope has come */
    struct rank_server *board;
};

struct rank_server {
    struct path folder, socket;
    int listener;
    struct line lines[LINES_MAX];
    int line_count;

    bool greeted; /* by any rank */
    bool leads;   /* it has rank 0, or has been asked to */
    bool moved;   /* a rank has found its leader under another run */
    bool relays;  /* for ranks under other runs */
};

bool rank_server_open(struct rank_server *board, struct error *error);
void rank_server_close(struct rank_server *board);

/* Sends what is due, and waits until a rank or the descriptor `other` has something. */
void rank_server_wait(struct rank_server *board, int other, double patience_s);

/* Lets the audience hear all that has come. */
void rank_server_hear(struct rank_server *board, struct audience audience);
