#include "job/scribe.h"

#include <limits.h>

#include "wire/kernel_messages.h"

#define COLLECTING_PERIOD_S 0.02
#define PATIENCE_S 3

/* CUPTI hands over a buffer only when all its launches have ended, so one holds so long's worth. */
#define BUFFER_S 0.1

void scribe_open(struct scribe *scribe)
{
    scribe->log = launch_log_find(&scribe->trouble);
}

void scribe_close(struct scribe *scribe)
{
    struct error unused;

    if (scribe->log)
        scribe->log->ask(scribe->level, TRACE_NOTHING, &unused);
    scribe->level = TRACE_NOTHING;
}

void scribe_add(struct scribe *scribe, struct unwritten pass)
{
    unsigned long launches = pass.passage.end - pass.passage.first;

    if (scribe->level < TRACE_TIMES || scribe->unwritten_count == UNWRITTEN_MAX ||
        launches > TIMED_LAUNCHES_MAX)
        return;
    scribe->unwritten[scribe->unwritten_count++] = pass;
}

/* Returns false if some of the times have yet to come. */
static bool write_timing(const struct launch_log *log, struct unwritten pass,
                         const struct link *leader)
{
    SCRATCH(scratch);
    struct timing timing = {
        pass.order, pass.op, 0,
        NEW(&scratch, struct timed_launch, pass.passage.end - pass.passage.first)};
    const struct launch *launch;
    uint64_t reached_ns = 0;
    bool lost = true;

    while (timing.launches && (launch = passage_take(log, &pass.passage, &lost))) {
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

static void collect(struct scribe *scribe, const struct link *leader, double now_s)
{
    int kept = 0;

    scribe->collected_s = now_s;
    scribe->log->collect();
    for (int i = 0; i < scribe->unwritten_count; i++) {
        struct unwritten pass = scribe->unwritten[i];
        if (!write_timing(scribe->log, pass, leader) && now_s - pass.ended_s < PATIENCE_S)
            scribe->unwritten[kept++] = pass;
    }
    scribe->unwritten_count = kept;
}

/* Goes by the job's pace since the level last changed. */
static void size_buffers(struct scribe *scribe, double now_s)
{
    unsigned long launched = scribe->log->launched;
    double share = BUFFER_S / greater(now_s - scribe->moved_s, BUFFER_S);

    if (scribe->level == TRACE_LAUNCHES)
        scribe->log->batch = (int)lesser(share * (double)(launched - scribe->launched), INT_MAX);
    scribe->launched = launched;
    scribe->moved_s = now_s;
}

static void move_to(struct scribe *scribe, enum tracing wanted, const struct link *leader,
                    double now_s)
{
    if (scribe->log)
        size_buffers(scribe, now_s);
    scribe->has_failed = !scribe->log || !scribe->log->ask(scribe->level, wanted, &scribe->trouble);
    scribe->level = scribe->has_failed ? TRACE_NOTHING : wanted;
    scribe->unwritten_count = 0;
    if (scribe->has_failed)
        link_send(leader, message_untraced(scribe->trouble.text));
}

void scribe_poll(struct scribe *scribe, enum tracing wanted, const struct link *leader,
                 double now_s)
{
    if (wanted != scribe->level && !scribe->has_failed)
        move_to(scribe, wanted, leader, now_s);
    if (scribe->level == TRACE_TIMES && now_s - scribe->collected_s >= COLLECTING_PERIOD_S)
        collect(scribe, leader, now_s);
}
