#include "cli/switchboard.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

/* What the relay adds to the leader's round trip: a period each way, and time for long messages. */
#define DETOUR_S 0.5

_Static_assert((int)TRUNK_RANKS_MAX == TEAM_MAX, "a trunk can carry any team");

bool switchboard_open(struct switchboard *board, struct error *error)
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

void switchboard_close(struct switchboard *board)
{
    for (int i = 0; i < board->line_count; i++)
        link_close(&board->lines[i].link);
    if (board->listener < 0)
        return;
    close(board->listener);
    folder_remove(board->folder.text);
}

void switchboard_wait(struct switchboard *board, int other, double patience_s)
{
    struct pollfd waits[LINES_MAX + 2] = {{other, POLLIN, 0}, {board->listener, POLLIN, 0}};
    nfds_t count = 2;

    for (struct line *line = board->lines; line < board->lines + board->line_count; line++) {
        if (line->trunk)
            trunk_flush(line->trunk, &line->link);
        if (line->link.self)
            waits[count++] =
                (struct pollfd){line->channel.descriptor, channel_events(&line->channel), 0};
    }
    poll(waits, count, isinf(patience_s) ? -1 : (int)ceil(1000 * greater(patience_s, 0)));
}

/* Notes what a message says of this run's part in the job. Returns whether it is the leader's. */
static bool sort_message(struct line *line, const json_t *message)
{
    struct switchboard *board = line->board;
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
        if (!line->trunk)
            line->trunk = calloc(1, sizeof *line->trunk);
        if (line->trunk)
            trunk_take(line->trunk, message);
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
    if (line->trunk)
        trunk_free(line->trunk);
    free(line->trunk);
    line->trunk = NULL;
}

static void connect_line(struct switchboard *board, int descriptor)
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

static void hear_branches(struct trunk *trunk, struct leader *leader)
{
    for (int i = 0; i < trunk->branch_count; i++) {
        struct link *link = &trunk->branches[i].link;
        if (link->self && !leader_hear(leader, link))
            link_close(link);
    }
    leader->detour_s = DETOUR_S;
}

static void hear_line(struct line *line, struct leader *leader)
{
    bool connected = leader_hear(leader, &line->link);

    if (line->trunk) {
        line->trunk->ended |= !connected;
        connected = !line->trunk->ended;
        hear_branches(line->trunk, leader);
    }
    if (!connected)
        link_close(&line->link);
}

void switchboard_hear(struct switchboard *board, struct leader *leader)
{
    for (int descriptor; (descriptor = socket_accept(board->listener)) >= 0;)
        connect_line(board, descriptor);
    for (struct line *line = board->lines; line < board->lines + board->line_count; line++)
        if (line->link.self)
            hear_line(line, leader);
}
