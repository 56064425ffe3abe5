/*
 * What ranks and the region tuner tell each other about kernels.
 *
 * A rank reports the timing of a pass, and is answered with region schedules. A region schedule
 * says when, during a pass, to ask for which clocks. It replaces one clock of the pipeline plan,
 * takes no longer than that clock would, and starts and ends there. So it is always safe to go back
 * to that clock.
 */
#pragma once

#include "base/text.h"
#include "plan/kernels/sequence.h"

enum { TIMED_LAUNCHES_MAX = 1 << 16 };

/* Of a kernel, or of a whole graph. */
struct timed_launch {
    const char *name;
    uint32_t identity; /* of its name and its grid */
    double time_s;     /* from the end of the launch before, so with any wait for the host */
};

struct timing {
    int order;
    struct op op;
    int count;
    struct timed_launch *launches;
};

enum { CLOCK_REQUESTS_MAX = 512, CHECKS_MAX = 256, REGION_SCHEDULE_SLOTS = 512 };

struct clock_request {
    double at_s;              /* into the pass */
    struct clock_pair clocks; /* 0 for unlocked */
    int after;                /* so many launches should have ended by then */
};

/* Tells one sequence of launches from another, well before its end. */
struct signature {
    int launches; /* 0 if any sequence will do */
    uint32_t checks[CHECKS_MAX];
};

struct region_schedule {
    int id; /* from 1 */
    struct signature signature;
    int request_count;
    struct clock_request requests[CLOCK_REQUESTS_MAX];
    double release_s; /* when the pipeline plan takes over the clocks again */
};

static inline uint32_t fingerprint_add(uint32_t fingerprint, uint32_t identity)
{
    return (uint32_t)text_hash(TEXT_HASH_START ^ fingerprint, &identity, sizeof identity);
}

/* Which check holds the fingerprint of the first `count` launches; -1 if none does. */
static inline int signature_check_at(const struct signature *signature, int count)
{
    int stride = (signature->launches + CHECKS_MAX - 1) / CHECKS_MAX;

    return count % stride == 0 || count == signature->launches ? (count - 1) / stride : -1;
}

/* What became of the region schedules in a step. */
struct region_stats {
    int scheduled, mismatched; /* passes with one, and those whose kernels did not match it */
    double memory_switch_s;    /* how long that call takes; 0 if it is refused or was never made */
};
