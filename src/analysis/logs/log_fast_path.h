/*
 * The fast path for a long log's usual rows: a timestamp in the same second as the last, a GPU, and
 * a plain number of watts. It changes no text, so any other row is left to the general reader.
 */
#pragma once

#include "analysis/logs/log_layout.h"
#include "base/text.h"
#include "tables/timestamp.h"

struct fast_reading {
    double time_s, power_w;
};

/* Reads "123.45", and returns what follows it; or NULL for any other form. */
static inline const char *fast_number(const char *text, char decimal_mark, double *value)
{
    const char *start = text;
    unsigned long long digits = 0, scale = 1;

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

bool fast_path_suits(const struct layout *layout);

/*
 * Reads the line at `text` if it is a usual one, of the GPU that is named (or of any, if the log
 * has no such column). Returns where the next line starts, or NULL. The text goes on until `end`.
 */
const char *fast_row(const struct layout *layout, const struct calendar *calendar, const char *gpu,
                     const char *text, const char *end, struct fast_reading *row);
