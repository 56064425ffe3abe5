#include "rank/trace_reporter.h"

#include <limits.h>

#include "rank/kernel_messages.h"

#define COLLECTING_PERIOD_S 0.02
#define PATIENCE_S 3

/* CUPTI hands over a buffer only when all its launches have ended, so one holds so long's worth. */
#define BUFFER_S 0.1

void trace_reporter_open(struct trace_reporter *trace_reporter)
{
    trace_reporter->log = launch_log_find(&trace_reporter->trouble);
}

void trace_reporter_close(struct trace_reporter *trace_reporter)
{
    struct error unused;

    if (trace_reporter->log)
        trace_reporter->log->ask(trace_reporter->level, TRACE_NOTHING, &unused);
    trace_reporter->level = TRACE_NOTHING;
}

void trace_reporter_add(struct trace_reporter *trace_reporter, struct unwritten pass)
{
    unsigned long launches = pass.launch_range.end - pass.launch_range.first;

    if (trace_reporter->level < TRACE_TIMES || trace_reporter->unwritten_count == UNWRITTEN_MAX ||
        launches > TIMED_LAUNCHES_MAX)
        return;
    trace_reporter->unwritten[trace_reporter->unwritten_count++] = pass;
}

/* Returns false if some of the times have yet to come. */
static bool write_timing(const struct launch_log *log, struct unwritten pass,
                         const struct link *leader)
{
    SCRATCH(scratch);
    struct timing timing = {
        pass.order, pass.op, 0,
        NEW(&scratch, struct timed_launch, pass.launch_range.end - pass.launch_range.first)};
    const struct launch *launch;
    uint64_t reached_ns = 0;
    bool lost = true;

    while (timing.launches && (launch = launch_range_take(log, &pass.launch_range, &lost))) {
        uint64_t end_ns = launch->end_ns;
        if (!end_ns)
            return false;

        uint64_t from_ns = timing.count ? reached_ns : launch->start_ns;
        reached_ns = end_ns > from_ns ? end_ns : from_ns;
        timing.launches[timing.count++] = (struct timed_launch){
            launch->name, launch->identity, (double)(reached_ns - from_ns) / 1e9};
    }
    if (!lost && timing.count)
        link_send(leader, message_timing(&timing));
    return true;
}

static void collect(struct trace_reporter *trace_reporter, const struct link *leader, double now_s)
{
    int kept = 0;

    trace_reporter->collected_s = now_s;
    trace_reporter->log->collect();
    for (int i = 0; i < trace_reporter->unwritten_count; i++) {
        struct unwritten pass = trace_reporter->unwritten[i];
        if (!write_timing(trace_reporter->log, pass, leader) && now_s - pass.ended_s < PATIENCE_S)
            trace_reporter->unwritten[kept++] = pass;
    }
    trace_reporter->unwritten_count = kept;
}

/* Goes by the job's pace since the level last changed. */
static void size_buffers(struct trace_reporter *trace_reporter, double now_s)
{
    unsigned long launched = trace_reporter->log->launched;
    double share = BUFFER_S / greater(now_s - trace_reporter->moved_s, BUFFER_S);

    if (trace_reporter->level == TRACE_LAUNCHES)
        trace_reporter->log->batch =
            (int)lesser(share * (double)(launched - trace_reporter->launched), INT_MAX);
    trace_reporter->launched = launched;
    trace_reporter->moved_s = now_s;
}

static void move_to(struct trace_reporter *trace_reporter, enum tracing wanted,
                    const struct link *leader, double now_s)
{
    if (trace_reporter->log)
        size_buffers(trace_reporter, now_s);
    trace_reporter->has_failed =
        !trace_reporter->log ||
        !trace_reporter->log->ask(trace_reporter->level, wanted, &trace_reporter->trouble);
    trace_reporter->level = trace_reporter->has_failed ? TRACE_NOTHING : wanted;
    trace_reporter->unwritten_count = 0;
    if (trace_reporter->has_failed)
        link_send(leader, message_untraced(trace_reporter->trouble.text));
}

void trace_reporter_poll(struct trace_reporter *trace_reporter, enum tracing wanted,
                         const struct link *leader, double now_s)
{
    if (wanted != trace_reporter->level && !trace_reporter->has_failed)
        move_to(trace_reporter, wanted, leader, now_s);
    if (trace_reporter->level == TRACE_TIMES &&
        now_s - trace_reporter->collected_s >= COLLECTING_PERIOD_S)
        collect(trace_reporter, leader, now_s);
}
