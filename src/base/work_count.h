/* An amount of a job's work, in each unit that it may be counted in. */
#pragma once

#include <stdbool.h>

enum count_unit { REAL_TOKENS, PADDED_TOKENS, DATA_SAMPLES, COUNT_UNITS };

/* A unit that was not counted has 0. Padded tokens include the real ones. */
struct work_count {
    double in[COUNT_UNITS];
};

static inline void work_count_add(struct work_count *sum, struct work_count more)
{
    for (int unit = 0; unit < COUNT_UNITS; unit++)
        sum->in[unit] += more.in[unit];
}

static inline bool work_count_is_empty(struct work_count count)
{
    return !(count.in[REAL_TOKENS] + count.in[PADDED_TOKENS] + count.in[DATA_SAMPLES] > 0);
}
