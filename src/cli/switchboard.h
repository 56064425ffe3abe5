/* The socket at which a job's ranks reach their run, and rank 0 brings those under other runs. */
#pragma once

#include "leader/leader.h"
#include "wire/channel.h"
#include "wire/trunk.h"

enum { LINES_MAX = TEAM_MAX + 1 };

struct line {
    struct link link; /* the leader's; free while it has no connection */
    struct channel channel;
    struct trunk *trunk; /* once an envelope has come */
    struct switchboard *board;
};

struct switchboard {
    struct path folder, socket;
    int listener;
    struct line lines[LINES_MAX];
    int line_count;

    bool greeted; /* by any rank */
    bool leads;   /* it has rank 0, or has been asked to */
    bool moved;   /* a rank has found its leader under another run */
};

bool switchboard_open(struct switchboard *board, struct error *error);
void switchboard_close(struct switchboard *board);

/* Sends what is due, and waits until a rank or the descriptor `other` has something. */
void switchboard_wait(struct switchboard *board, int other, double patience_s);

/* Lets the leader hear all that has come. */
void switchboard_hear(struct switchboard *board, struct leader *leader);
