/* Keeps the kernel tracer at the level that the main session wants, and reports its timings. */
#pragma once

#include "base/link.h"
#include "gpu/launch_log.h"
#include "policy/kernels/region_schedule.h"

enum { PENDING_PASSES_MAX = 64 };

/* A pass that has ended, and waits for CUPTI to hand over its kernels' times. */
struct pending_pass {
    int order;
    struct op op;
    struct launch_range launch_range;
    double ended_s;
};

/* Start zeroed, and set `log` from `launch_log_find`, with any error in `trouble`. */
struct trace_reporter {
    struct launch_log *log; /* NULL without a tracer; set before any other thread starts */
    struct error trouble;
    bool has_failed;
    enum tracing level;
    double moved_s;         /* to that level */
    unsigned long launched; /* by then */
    double collected_s;
    struct pending_pass pending[PENDING_PASSES_MAX];
    int pending_count;
};

void trace_reporter_close(struct trace_reporter *reporter);

void trace_reporter_add(struct trace_reporter *reporter, struct pending_pass pass);
void trace_reporter_poll(struct trace_reporter *reporter, enum tracing wanted,
                         const struct link *session, double now_s);
