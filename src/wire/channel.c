#include "wire/channel.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"

enum { READ_SIZE = 1 << 14 };

static int open_socket(const char *path, bool listening, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const struct sockaddr *generic = (const struct sockaddr *)&address;

    if (!TEXT_COPY(address.sun_path, path)) {
        error_set(error, false, "%s is too long for a socket's path", path);
        return -1;
    }
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor >= 0 && (listening ? bind(descriptor, generic, sizeof address) == 0 &&
                                            listen(descriptor, SOMAXCONN) == 0
                                      : connect(descriptor, generic, sizeof address) == 0))
        return descriptor;

    error_set(error, false, "cannot %s %s: %s", listening ? "listen at" : "reach", path,
              strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

int socket_listen(const char *path, struct error *error)
{
    return open_socket(path, true, error);
}

int socket_connect(const char *path, struct error *error)
{
    return open_socket(path, false, error);
}

int socket_accept(int listener)
{
    return accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static bool make_room(struct buffer *buffer, size_t more)
{
    if (buffer->size + more <= buffer->capacity)
        return true;

    char *larger = realloc(buffer->bytes, 2 * buffer->size + more);
    if (!larger)
        return false;
    buffer->bytes = larger;
    buffer->capacity = 2 * buffer->size + more;
    return true;
}

static void discard(struct buffer *buffer, size_t count)
{
    buffer->size -= count;
    if (count && buffer->bytes)
        memmove(buffer->bytes, buffer->bytes + count, buffer->size);
}

static bool would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
}

/* A peer that has gone may have left a last word, so only reading decides that the link ended. */
static void flush(struct channel *channel)
{
    if (channel->out.size == 0)
        return;

    ssize_t sent = send(channel->descriptor, channel->out.bytes, channel->out.size, MSG_NOSIGNAL);
    if (sent >= 0 || !would_block())
        discard(&channel->out, sent >= 0 ? (size_t)sent : channel->out.size);
}

static int append(const char *bytes, size_t size, void *data)
{
    struct buffer *buffer = data;

    if (!make_room(buffer, size))
        return -1;
    memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
    return 0;
}

static void channel_send(void *self, const json_t *message)
{
    struct channel *channel = self;

    channel->broken = channel->broken || channel->out.size > channel->limit ||
                      json_dump_callback(message, append, &channel->out,
                                         JSON_COMPACT | JSON_REAL_PRECISION(9)) < 0 ||
                      append("\n", 1, &channel->out) < 0;
    if (!channel->broken)
        flush(channel);
}

/* Reads what is waiting. Returns whether there was anything. */
static bool fill(struct channel *channel)
{
    struct buffer *in = &channel->in;

    discard(in, channel->taken);
    channel->taken = 0;
    if (in->size > channel->limit || !make_room(in, READ_SIZE)) {
        channel->broken = true;
        return false;
    }
    ssize_t got = recv(channel->descriptor, in->bytes + in->size, in->capacity - in->size, 0);
    channel->broken = got == 0 || (got < 0 && !would_block());
    in->size += got > 0 ? (size_t)got : 0;
    return got > 0;
}

static enum arrival channel_receive(void *self, json_t **message)
{
    struct channel *channel = self;

    flush(channel);
    while (!channel->broken) {
        size_t waiting = channel->in.size - channel->taken;
        const char *line = waiting ? channel->in.bytes + channel->taken : NULL;
        const char *end = line ? memchr(line, '\n', waiting) : NULL;

        if (end) {
            size_t length = (size_t)(end - line);
            channel->taken += length + 1;
            *message = length <= channel->limit ? json_loadb(line, length, 0, NULL) : NULL;
            if (*message)
                return ARRIVED;
            channel->broken = true;
        } else if (!fill(channel)) {
            break;
        }
    }
    return channel->broken ? LINK_ENDED : NOTHING_YET;
}

void channel_abandon(struct channel *channel)
{
    int descriptor = atomic_exchange(&channel->descriptor, -1);

    if (descriptor >= 0)
        close(descriptor);
}

static void channel_close(void *self)
{
    struct channel *channel = self;

    flush(channel);
    /* This ends the connection even where another process has inherited the descriptor. */
    shutdown(channel->descriptor, SHUT_RDWR);
    channel_abandon(channel);
    free(channel->in.bytes);
    free(channel->out.bytes);
    channel->in = channel->out = (struct buffer){0};
}

struct link channel_open(struct channel *channel, int descriptor, size_t limit)
{
    static const struct link_methods methods = {channel_send, channel_receive, channel_close};

    *channel = (struct channel){.descriptor = descriptor, .limit = limit};
    return (struct link){descriptor < 0 ? NULL : channel, &methods};
}

short channel_events(const struct channel *channel)
{
    return (short)(POLLIN | (channel->out.size ? POLLOUT : 0));
}
