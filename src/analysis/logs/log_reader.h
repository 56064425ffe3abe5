/* What the readers of all forms share: timing a reading, checking it, and counting bad lines. */
#pragma once

#include "analysis/logs/log_options.h"
#include "analysis/recording.h"
#include "base/arena.h"
#include "base/text.h"
#include "tables/stream.h"
#include "tables/timestamp.h"

enum { GPU_NAME_SIZE = 256 };

struct log_reader {
    struct stream *stream; /* whose `line` is 0 where lines mean nothing */
    struct log_options *options;
    struct recording *recording;
    struct warnings *warnings;
    struct arena *arena; /* which lasts until the log is read */
    struct calendar calendar;
    bool is_table; /* whose columns the options can name */
    bool summed;   /* the log says that its readings are totals */
    int last_gpu;

    /* A stamp is a time that stands before the readings that it is for. */
    long stamps;
    double stamp_s;
    struct untimed *untimed; /* for each GPU */
    bool used_interval;
    double last_unread_s; /* when a GPU last had no reading, or 0 */

    char prefix[64]; /* that a launcher has put before each line, as srun --label and pdsh do */

    long readings, bad_lines, lost_lines;
    struct error first_fault;
};

/* The caller sets the first five fields, and zeroes the rest. */
bool log_begin(struct log_reader *reader, struct error *error);
bool log_finish(struct log_reader *reader, struct error *error);

/* Whether a text is only a time, as `date` prints it, perhaps in a comment or between dashes. */
bool log_is_stamp(const char *text, size_t length);
bool log_take_stamp(struct log_reader *reader, const char *text, size_t length);

/* Takes the text before `start` in a snapshot's first line. Refuses the lines of a second task. */
bool log_take_prefix(struct log_reader *reader, const char *line, const char *start,
                     struct error *error);

static inline char *log_skip_prefix(const struct log_reader *reader, char *line)
{
    return line + strnlen(line, strlen(reader->prefix));
}

/*
 * A time of NAN follows from the latest stamp, and the interval if the GPU has had a reading since.
 * A power of NAN is no reading. Errors start with the path and the line, like all of the following.
 */
bool log_add(struct log_reader *reader, const char *gpu, struct power_reading reading,
             struct error *error);

static inline bool log_add_power(struct log_reader *reader, const char *gpu, double time_s,
                                 double power_w, struct error *error)
{
    return log_add(reader, gpu, (struct power_reading){time_s, power_w, .counted_j = NAN}, error);
}

/* The first part of log_add, for a reading whose GPU is not known yet. */
bool log_check_reading(struct log_reader *reader, struct power_reading *reading,
                       struct error *error);

/* Leaves out the latest line, or fails after too many. It is `lost` if it may hold readings. */
bool log_skip_line(struct log_reader *reader, bool lost, const struct error *fault,
                   struct error *error);

/* Puts the path and the latest line before an error, and returns false. */
bool log_locate_error(const struct log_reader *reader, struct error *error);

#define log_refuse(reader, error, ...) \
    (error_set(error, true, __VA_ARGS__), log_locate_error(reader, error))

/* GPUs usually come in turn. */
static inline int log_likely_gpu(const struct log_reader *reader)
{
    return reader->last_gpu + 1 < reader->recording->gpus.count ? reader->last_gpu + 1 : 0;
}

/* Reads "123.45", and returns what follows it; or NULL for any other form. */
static inline const char *take_decimal(const char *text, char decimal_mark, double *value)
{
    const char *start = text;
    unsigned long long digits = 0, scale = 1;

    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it takes the end of "" for a digit */
    for (; is_digit(*text); text++)
        digits = 10 * digits + (unsigned)(*text - '0');
    if (text == start)
        return NULL;
    if (*text && *text == decimal_mark)
        for (text++; is_digit(*text); text++, scale *= 10)
            digits = 10 * digits + (unsigned)(*text - '0');
    if (text - start > 18)
        return NULL;
    *value = (double)(long long)digits / (double)(long long)scale;
    return text;
}
