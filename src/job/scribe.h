/* Keeps the kernel tracer at the level that the leader wants, and reports its timings. */
#pragma once

#include "gpu/launch_log.h"
#include "kernels/score.h"
#include "wire/link.h"

enum { UNWRITTEN_MAX = 64 };

/* A pass that has ended, and waits for CUPTI to hand over its kernels' times. */
struct unwritten {
    int order;
    struct op op;
    struct passage passage;
    double ended_s;
};

struct scribe {
    struct launch_log *log; /* NULL without a tracer; set before any other thread starts */
    struct error trouble;
    bool has_failed;
    enum tracing level;
    double moved_s;         /* to that level */
    unsigned long launched; /* by then */
    double collected_s;
    struct unwritten unwritten[UNWRITTEN_MAX];
    int unwritten_count;
};

/* `scribe` must be zeroed. */
void scribe_open(struct scribe *scribe);
void scribe_close(struct scribe *scribe);

void scribe_add(struct scribe *scribe, struct unwritten pass);
void scribe_poll(struct scribe *scribe, enum tracing wanted, const struct link *leader,
                 double now_s);
