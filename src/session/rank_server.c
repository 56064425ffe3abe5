#include "session/rank_server.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

_Static_assert((int)MUX_RANKS_MAX == RANK_TABLE_MAX, "a trunk can carry any team");

bool rank_server_open(struct rank_server *board, struct error *error)
{
    board->listener = -1;
    if (!folder_make_temporary(&board->folder, error))
        return false;
    if (path_join(&board->socket, board->folder.text, "leader.sock", error))
        board->listener = socket_listen(board->socket.text, error);
    if (board->listener < 0)
        folder_remove(board->folder.text);
    return board->listener >= 0;
}

void rank_server_close(struct rank_server *board)
{
    for (int i = 0; i < board->line_count; i++)
        link_close(&board->lines[i].link);
    if (board->listener < 0)
        return;
    close(board->listener);
    folder_remove(board->folder.text);
}

void rank_server_wait(struct rank_server *board, int other, double patience_s)
{
    struct pollfd waits[LINES_MAX + 2] = {{other, POLLIN, 0}, {board->listener, POLLIN, 0}};
    nfds_t count = 2;

    for (struct line *line = board->lines; line < board->lines + board->line_count; line++) {
        if (line->mux)
            mux_flush(line->mux, &line->link);
        if (line->link.self)
            waits[count++] =
                (struct pollfd){line->channel.descriptor, channel_events(&line->channel), 0};
    }
    poll(waits, count, isinf(patience_s) ? -1 : (int)ceil(1000 * greater(patience_s, 0)));
}

/* Notes what a message says of this run's part in the job. Returns whether it is the leader's. */
static bool sort_message(struct line *line, const json_t *message)
{
    struct rank_server *board = line->board;
    struct hello hello;

    switch (message_type(message)) {
    case MESSAGE_HELLO:
        if (read_hello(message, &hello)) {
            board->greeted = true;
            board->leads |= hello.rank == 0;
        }
        return true;
    case MESSAGE_MOVED:
        board->moved = true;
        return false;
    case MESSAGE_LEAD:
        board->leads = true;
        return false;
    case MESSAGE_ENVELOPE:
        if (!line->mux)
            line->mux = calloc(1, sizeof *line->mux);
        if (line->mux)
            mux_take(line->mux, message);
        return false;
    default:
        return true;
    }
}

static void line_send(void *self, const json_t *message)
{
    struct line *line = self;
    struct link socket = channel_link(&line->channel);

    link_send(&socket, json_incref((json_t *)message));
}

static enum arrival line_receive(void *self, json_t **message)
{
    struct line *line = self;
    struct link socket = channel_link(&line->channel);
    enum arrival arrival;

    while ((arrival = link_receive(&socket, message)) == ARRIVED && !sort_message(line, *message))
        json_decref(*message);
    return arrival;
}

static void line_close(void *self)
{
    struct line *line = self;
    struct link socket = channel_link(&line->channel);

    link_close(&socket);
    if (line->mux)
        mux_free(line->mux);
    free(line->mux);
    line->mux = NULL;
}

static void connect_line(struct rank_server *board, int descriptor)
{
    static const struct link_methods methods = {line_send, line_receive, line_close};
    int free = 0;

    while (free < board->line_count && board->lines[free].link.self)
        free++;
    if (free == LINES_MAX) {
        close(descriptor);
        return;
    }
    struct line *line = &board->lines[free];
    *line = (struct line){.link = {line, &methods}, .board = board};
    channel_open(&line->channel, descriptor, LEADER_MESSAGE_LIMIT);
    board->line_count = max_int(board->line_count, free + 1);
}

static void hear_branches(struct mux *mux, struct audience audience)
{
    for (int i = 0; i < mux->remote_count; i++) {
        struct link *link = &mux->remotes[i].link;
        if (link->self && !audience.hear(audience.self, link))
            link_close(link);
    }
}

static void hear_line(struct line *line, struct audience audience)
{
    bool connected = audience.hear(audience.self, &line->link);

    if (line->mux) {
        line->mux->ended |= !connected;
        connected = !line->mux->ended;
        hear_branches(line->mux, audience);
        line->board->relays = true;
    }
    if (!connected)
        link_close(&line->link);
}

void rank_server_hear(struct rank_server *board, struct audience audience)
{
    for (int descriptor; (descriptor = socket_accept(board->listener)) >= 0;)
        connect_line(board, descriptor);
    for (struct line *line = board->lines; line < board->lines + board->line_count; line++)
        if (line->link.self)
            hear_line(line, audience);
}
