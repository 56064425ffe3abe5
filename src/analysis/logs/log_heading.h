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
    ROLE_COUNTER,
    ROLE_POWER,
    ROLE_BARE, /* says nothing of its values, like "GPU 0" or "Value" */
    ROLE_COUNT
};

/* The rank of a column that the user has named. */
enum { RANK_NAMED = 100 };

struct heading {
    enum role role;
    int rank; /* among headings with that role, the highest is the one to read */
    const struct unit *unit;
    bool numbered; /* it says which GPU */
    bool averaged; /* may be the driver's mean over a second */
    bool bits;     /* a limit's values are NVML's clock-event reasons */
};

/* `in_watts` says that the column's values carry that unit. */
struct heading heading_read(const char *text, bool in_watts);
