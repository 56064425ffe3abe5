/*
 * nvidia-smi's default table, printed again and again under the date. In every driver a GPU has one
 * line with its index and bus id, and the next has its power. Other lines start with an index too.
 *
 *   |   0  NVIDIA L40S                   On   |   00000000:17:00.0 Off |                    0 |
 *   | N/A   55C    P0             237W / 350W |     9120MiB / 40960MiB |     91%      Default |
 */
#include "analysis/logs/log_forms.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/logs/log_sample.h"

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

/* The date ends the line before the table. Other programs' lines may stand between the two. */
static bool take_date(struct log_reader *reader, const char *line)
{
    const size_t length = strlen("Tue Apr 14 09:30:00 2026");
    const char *end = line + strlen(line);

    while (end > line && end[-1] == ' ')
        end--;

    const char *date = (size_t)(end - line) < length ? line : end - length;
    return (date > line && isalpha((unsigned char)*date) && log_take_stamp(reader, date, length)) ||
           (has_clock(line) && line[strspn(line, "0123456789:. ")] &&
            log_take_stamp(reader, line, strlen(line)));
}

bool log_smi_table_read(struct log_reader *reader, struct error *error)
{
    char index[8], *line;
    bool in_gpu = false;
    int position = 0;

    while (stream_line(reader->stream, &line, error)) {
        if (!line) {
            reader->recording->averaged = true;
            return true;
        }

        const char *banner = strstr(line, "| NVIDIA-SMI ");
        if (banner && !log_take_prefix(reader, line, banner, error))
            return false;
        if (banner || take_date(reader, line))
            position = 0;

        const char *row = strchr(log_skip_prefix(reader, line), '|');
        if (row && (in_gpu || (strstr(row, "MiB /") && !isnan(read_usage_w(row))))) {
            if (!in_gpu) /* since grep has left only these rows */
                text_format(index, sizeof index, "%d", position++);
            if (!log_add_power(reader, index, NAN, read_usage_w(row), error))
                return false;
        }
        in_gpu = row ? read_index(row, index) : in_gpu;
    }
    return false;
}
