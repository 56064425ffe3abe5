#include "rank/trace_reporter.h"

#include <limits.h>

#include "rank/messages.h"

#define COLLECTING_PERIOD_S 0.02
#define TIMEOUT_S 3

/* CUPTI returns a buffer only when all its launches have ended, so each spans about this long. */
#define BUFFER_S 0.1

void trace_reporter_close(struct trace_reporter *reporter)
{
    struct error unused;

    if (reporter->log)
        reporter->log->ask(reporter->level, TRACE_NOTHING, &unused);
    reporter->level = TRACE_NOTHING;
}

void trace_reporter_add(struct trace_reporter *reporter, struct pending_pass pass)
{
    unsigned long launches = pass.launch_range.end - pass.launch_range.first;

    if (reporter->level < TRACE_TIMES || reporter->pending_count == PENDING_PASSES_MAX ||
        launches > TIMED_LAUNCHES_MAX)
        return;
    reporter->pending[reporter->pending_count++] = pass;
}

/* Returns false if some of the times have yet to come. */
static bool write_timing(const struct launch_log *log, struct pending_pass pass,
                         const struct link *session)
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
        link_send(session, message_timing(&timing));
    return true;
}

static void collect(struct trace_reporter *reporter, const struct link *session, double now_s)
{
    int kept = 0;

    reporter->collected_s = now_s;
    reporter->log->collect();
    for (int i = 0; i < reporter->pending_count; i++) {
        struct pending_pass pass = reporter->pending[i];
        if (!write_timing(reporter->log, pass, session) && now_s - pass.ended_s < TIMEOUT_S)
            reporter->pending[kept++] = pass;
    }
    reporter->pending_count = kept;
}

/* Goes by the job's rate of launches since the level last changed. */
static void size_buffers(struct trace_reporter *reporter, double now_s)
{
    unsigned long launched = reporter->log->launched;
    double share = BUFFER_S / greater(now_s - reporter->moved_s, BUFFER_S);

    if (reporter->level == TRACE_LAUNCHES)
        reporter->log->batch =
            (int)lesser(share * (double)(launched - reporter->launched), INT_MAX);
    reporter->launched = launched;
    reporter->moved_s = now_s;
}

static void move_to(struct trace_reporter *reporter, enum tracing wanted,
                    const struct link *session, double now_s)
{
    if (reporter->log)
        size_buffers(reporter, now_s);
    reporter->has_failed =
        !reporter->log || !reporter->log->ask(reporter->level, wanted, &reporter->trouble);
    reporter->level = reporter->has_failed ? TRACE_NOTHING : wanted;
    reporter->pending_count = 0;
    if (reporter->has_failed)
        link_send(session, message_untraced(reporter->trouble.text));
}

void trace_reporter_poll(struct trace_reporter *reporter, enum tracing wanted,
                         const struct link *session, double now_s)
{
    if (wanted != reporter->level && !reporter->has_failed)
        move_to(reporter, wanted, session, now_s);
    if (reporter->level == TRACE_TIMES && now_s - reporter->collected_s >= COLLECTING_PERIOD_S)
        collect(reporter, session, now_s);
}
