#include "cli/switchboard.h"

#include <poll.h>
#include <unistd.h>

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

void switchboard_wait(const struct switchboard *board, int other)
{
    struct pollfd waits[TEAM_MAX + 2] = {{other, POLLIN, 0}, {board->listener, POLLIN, 0}};
    nfds_t count = 2;

    for (const struct line *line = board->lines; line < board->lines + board->line_count; line++)
        if (line->link.self)
            waits[count++] =
                (struct pollfd){line->channel.descriptor, channel_events(&line->channel), 0};
    poll(waits, count, -1);
}

static void connect_line(struct switchboard *board, int descriptor)
{
    int free = 0;

    while (free < board->line_count && board->lines[free].link.self)
        free++;
    if (free == TEAM_MAX) {
        close(descriptor);
        return;
    }
    board->line_count = max_int(board->line_count, free + 1);
    board->lines[free].link =
        channel_open(&board->lines[free].channel, descriptor, LEADER_MESSAGE_LIMIT);
}

void switchboard_serve(struct switchboard *board, struct leader *leader)
{
    for (int descriptor; (descriptor = socket_accept(board->listener)) >= 0;)
        connect_line(board, descriptor);
    for (struct line *line = board->lines; line < board->lines + board->line_count; line++)
        if (line->link.self && !leader_hear(leader, &line->link))
            link_close(&line->link);
    leader_think(leader);
}
