/* The socket at which a job's ranks reach their leader. */
#pragma once

#include "leader/leader.h"
#include "wire/channel.h"

struct line {
    struct channel channel;
    struct link link; /* free while it has no connection */
};

struct switchboard {
    struct path folder, socket;
    int listener;
    struct line lines[TEAM_MAX];
    int line_count;
};

bool switchboard_open(struct switchboard *board, struct error *error);
void switchboard_close(struct switchboard *board);

/* Waits until a rank or the descriptor `other` has something. */
void switchboard_wait(const struct switchboard *board, int other);

/* Lets the leader hear all that has come, and act on it. */
void switchboard_serve(struct switchboard *board, struct leader *leader);
