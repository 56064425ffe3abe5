/* One GPU's part of `nvidia-smi -q`, as text or XML. Newer drivers give two readings in it. */
#pragma once

#include "analysis/logs/log_reader.h"

/* A zeroed one stands between GPUs. */
struct smi_board {
    char bus_id[32];
    bool in_readings; /* of the GPU itself, rather than of its memory or of a module with a CPU */
    double instant_w, mean_w;
};

static inline void smi_board_begin(struct smi_board *board, const char *bus_id)
{
    *board = (struct smi_board){.instant_w = NAN, .mean_w = NAN};
    TEXT_COPY(board->bus_id, bus_id);
}

/* NAN for "N/A", and for a value that is cut short. */
static inline double smi_read_watts(const char *text)
{
    double power_w;
    const char *unit = take_decimal(text, strchr(text, ',') ? ',' : '.', &power_w);

    return unit && text_starts_with(unit, " W") ? power_w : NAN;
}

static inline bool smi_take_timestamp(struct log_reader *reader, const char *text,
                                      struct error *error)
{
    return log_take_stamp(reader, text, strlen(text)) || reader->stream->cut ||
           log_refuse(reader, error, "\"%.60s\" is not a time like Tue Apr 14 09:30:00 2026", text);
}

static inline bool smi_board_end(struct smi_board *board, struct log_reader *reader,
                                 struct error *error)
{
    const struct smi_board ended = *board;

    *board = (struct smi_board){0};
    reader->recording->averaged |= isnan(ended.instant_w);
    return !*ended.bus_id ||
           log_add_power(reader, ended.bus_id, NAN,
                         isnan(ended.instant_w) ? ended.mean_w : ended.instant_w, error);
}
