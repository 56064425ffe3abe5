/* A link over a Unix socket, with one message on each line. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <sys/un.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/link.h"

struct channel {
    atomic_int descriptor; /* -1 once closed */
    size_t limit;          /* on a message, and on what may wait to be sent */
    struct buffer in, out;
    size_t taken; /* the bytes of `in` that have been handed out */
    bool broken;
    bool garbled;               /* it broke over what came in, and could still carry a last word */
    struct sockaddr_un dialled; /* empty unless it was */
};

/* These return a descriptor that does not block and is not inherited, or -1. */
int socket_listen(const char *path, struct error *error);
int socket_accept(int listener);
int socket_connect(const char *path, struct error *error);

/* The link owns the descriptor, and uses `channel` until it is closed. */
struct link channel_open(struct channel *channel, int descriptor, size_t limit);
struct link channel_link(struct channel *channel);

/* Connects and opens. On failure the link is no connection. */
struct link channel_dial(struct channel *channel, const char *path, size_t limit,
                         struct error *error);

/* Connects afresh if the link is a channel that was dialled. It is broken until that succeeds. */
bool channel_can_redial(const struct link *link);
bool channel_redial(const struct link *link);

/* For one who passes messages on unread: queues whole lines, and reads what bytes have come. */
void channel_write(struct channel *channel, const char *lines, size_t size);
size_t channel_read(struct channel *channel, char *bytes, size_t size);

/* Waits until all that is queued has been sent. */
void channel_drain(struct channel *channel, double patience_s);

/* The poll(2) events to wait for. */
short channel_events(const struct channel *channel);

/* Closes only the descriptor, which is all that is safe in a child just after fork. */
void channel_abandon(struct channel *channel);
