/* `nvidia-smi -q`: headings, and under them lines of the form "Power Draw    : 243.89 W". */
#include "analysis/logs/log_forms.h"

#include "analysis/logs/log_smi_board.h"

static bool take_line(struct log_reader *reader, struct smi_board *board, char *line,
                      struct error *error)
{
    char *colon = strstr(line, ": ");

    if (text_starts_with(line, "GPU ") && strchr(line, ':') && !colon) {
        bool ok = smi_board_end(board, reader, error);
        smi_board_begin(board, text_trim(line + strlen("GPU ")));
        return ok;
    }
    if (!colon) {
        const char *heading = text_trim(line);
        if (strstr(heading, "Readings"))
            board->in_readings = strcmp(heading, "Power Readings") == 0 ||
                                 strcmp(heading, "GPU Power Readings") == 0;
        return true;
    }
    *colon = '\0';

    const char *key = text_trim(line), *value = text_trim(colon + 1);
    if (key == line && strcmp(key, "Timestamp") == 0)
        return smi_board_end(board, reader, error) && smi_take_timestamp(reader, value, error);
    if (board->in_readings && strcmp(key, "Instantaneous Power Draw") == 0)
        board->instant_w = smi_read_watts(value);
    if (board->in_readings &&
        (strcmp(key, "Power Draw") == 0 || strcmp(key, "Average Power Draw") == 0))
        board->mean_w = smi_read_watts(value);
    return true;
}

bool log_smi_query_read(struct log_reader *reader, struct error *error)
{
    struct smi_board board = {0};
    char *line;

    while (stream_line(reader->stream, &line, error)) {
        if (!line)
            return smi_board_end(&board, reader, error);
        const char *banner = strstr(line, "==============NVSMI LOG");
        if ((banner && !log_take_prefix(reader, line, banner, error)) ||
            !take_line(reader, &board, log_skip_prefix(reader, line), error))
            return false;
    }
    return false;
}
