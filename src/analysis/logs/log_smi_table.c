/*
 * nvidia-smi's default table, printed again and again under the date. In every driver a GPU has one
 * line with its index and bus id, and the next has its power. Other lines start with an index too.
 *
 *   |   0  NVIDIA L40S                   On   |   00000000:17:00.0 Off |                    0 |
 *   | N/A   55C    P0             237W / 350W |     9120MiB / 40960MiB |     91%      Default |
 */
#include "analysis/logs/log_forms.h"

#include <stdio.h>
#include <stdlib.h>

/* `row` starts with a bar. */
static bool read_index(const char *row, char index[static 8])
{
    int end = 0;

    sscanf(row, "| %7[0-9]%*[^|]| %*[0-9A-Fa-f]:%*[0-9A-Fa-f]:%*[0-9A-Fa-f].%n", index, &end);
    return end > 0;
}

/* NAN for "N/A" or "ERR!". */
static double read_usage_w(const char *row)
{
    const char *end = strstr(row, "W /"), *start = end;

    if (!end || memchr(row + 1, '|', (size_t)(end - row - 1)))
        return NAN;
    while (is_digit(start[-1]))
        start--;
    return start < end ? strtod(start, NULL) : NAN;
}

/* What `srun --label` puts before a line, or -1. */
static long take_task(char **line)
{
    char *end;
    long task = strtol(*line, &end, 10);

    if (end == *line || !text_starts_with(end, ": "))
        return -1;
    *line = end + 1;
    return task;
}

/* The date is the end of the line before the table, which a launcher or a log may have prefixed. */
static void take_date(struct log_reader *reader, const char *line)
{
    const size_t length = strlen("Tue Apr 14 09:30:00 2026");
    const char *end = line + strlen(line);

    while (end > line && end[-1] == ' ')
        end--;
    if ((size_t)(end - line) < length || !log_take_stamp(reader, end - length, length))
        log_take_stamp(reader, line, (size_t)(end - line));
}

bool log_smi_table_read(struct log_reader *reader, struct error *error)
{
    char index[8], before[128] = "", *line;
    bool in_gpu = false;
    int position = 0;
    long first_task = -1;

    while (stream_line(reader->stream, &line, error)) {
        if (!line) {
            reader->recording->averaged = true;
            return true;
        }

        long task = take_task(&line);
        const char *row = strchr(line, '|');
        if (row && strstr(row, "NVIDIA-SMI")) {
            if (first_task >= 0 && task != first_task)
                return log_refuse(reader, error,
                                  "tasks %ld and %ld both print nvidia-smi's table (give one "
                                  "task's lines for each machine, each in its own file)",
                                  first_task, task);
            first_task = task;
            take_date(reader, before);
            position = 0;
        } else if (row && (in_gpu || (strstr(row, "MiB /") && !isnan(read_usage_w(row))))) {
            if (!in_gpu) /* since grep has left only these rows */
                text_format(index, sizeof index, "%d", position++);
            if (!log_add_power(reader, index, NAN, read_usage_w(row), error))
                return false;
        } else if (!strstr(line, "+---")) {
            TEXT_COPY(before,
                      line + (strlen(line) < sizeof before ? 0 : strlen(line) - sizeof before + 1));
        }
        in_gpu = row ? read_index(row, index) : in_gpu;
    }
    return false;
}
