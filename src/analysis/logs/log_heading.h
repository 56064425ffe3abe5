/* Tells from its heading what a column of a power log holds. */
#pragma once

#include "base/quantity.h"

enum role {
    ROLE_NONE,
    ROLE_TIME,
    ROLE_DATE,
    ROLE_HOST,
    ROLE_GPU,
    ROLE_PHASE,
    ROLE_LIMIT, /* whether the power limit held the GPU back */
    ROLE_POWER,
    ROLE_BARE,  /* says nothing of its values, like "GPU 0" or "Value" */
    ROLE_OTHER, /* a quantity or label that is known to be none of those */
};

/* The ranks of times that no heading shows to be so: dates, and numbers with a unit. */
enum { RANK_BY_VALUE = -1, RANK_BY_UNIT = -2 };

/* The ranks of headings that may name GPUs. */
enum { RANK_PROCESS = 1, RANK_INDEX, RANK_GPU, RANK_GPU_ID, RANK_UUID };

/* The rank of a column that the user has named. */
enum { RANK_NAMED = 1000 };

struct heading {
    enum role role;
    int rank; /* among headings with that role, the highest is the one to read */
    const struct unit *unit;
    bool numbered;  /* it says which GPU */
    bool is_legend; /* it names a series, whose values are in watts */
    bool of_gpu;    /* it says that the power is a GPU's */
    bool summed;    /* it says that the power is a total */
    bool is_mean;   /* it says that the power is a mean */
    bool averaged;  /* may be the driver's mean over a second */
    bool bits;      /* a limit's values are NVML's clock-event reasons */
};

/* A number that orders things by these merits, each of which outweighs all that follow it. */
static inline int rank_by(const bool *merits, int count)
{
    int rank = 0;

    for (int i = 0; i < count; i++)
        rank = 2 * rank + merits[i];
    return rank;
}

/* `in_watts` says that the column's values carry that unit. */
struct heading heading_read(const char *text, bool in_watts);
