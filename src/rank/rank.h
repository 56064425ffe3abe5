/*
 * Wattshed inside one training process. The training thread only records marks in its stream.
 * `rank_poll` follows the GPU through them: it asks for each pass's clock as the pass before nears
 * its end, and reports each step to the main session. Neither waits for anything, except at the
 * gate of a job that is paused.
 */
#pragma once

#include "gpu/event_timer.h"
#include "rank/balancer.h"
#include "rank/filler.h"
#include "rank/meter.h"
#include "rank/region_executor.h"
#include "rank/site_client.h"
#include "rank/trace_reporter.h"

enum { RANK_BACKLOG = 256 };

enum mark_kind {
    MARK_STEP,
    MARK_BEGIN,
    MARK_END,
    MARK_PAUSE_POINT, /* only a place at which the job may be paused */
    MARK_PAUSE,       /* the host has begun to wait, so the GPU idles from here to the next */
};

struct mark {
    enum mark_kind kind;
    struct op op;
    long step;
    bool after_loss; /* the mark before this one never reached the stream */
    const void *stream;
    bool begins_segment;    /* for the gate */
    unsigned long launched; /* the length of the launch log when it was recorded */
};

/* A step that has ended, and waits for the energy counter to pass its end. */
struct ended_step {
    struct step_report report; /* `step` is -1 before the first */
    struct energy_total end;
    bool missed; /* it may have ended long before that */
};

/*
 * The highest clocks asked for, in periods of whole steps that outlast any change. INT_MAX is none.
 */
struct clock_ceiling {
    double since_s;
    int mhz, earlier_mhz; /* in the period since then, and in the one before */
};

struct rank {
    struct hello hello;
    struct event_timer timer;
    struct mark marks[EVENT_TIMER_SLOTS];
    struct balancer balancer;
    struct meter meter;
    struct gate gate;
    struct filler filler;

    /* The training thread's. */
    bool marking;
    bool lost_mark;

    /* The polling thread's. */
    struct link session;
    struct lease_client lease_client;
    struct site_client site_client;
    struct wait_timer wait_timer;
    double opened_s;
    double active_s; /* when the stream was last seen to pass a mark */
    double passed_s; /* and when it had, as nearly as can be told */
    struct clock_ceiling ceiling;
    bool hello_sent, troubled, timing;

    struct order orders[RANK_BACKLOG]; /* the first is in force, and the rest are to come */
    int order_count;

    struct step_report report; /* of the step under way */
    bool whole, on_plan, in_pass, in_pause;
    bool unmarked; /* the step before showed no passes */
    struct op op;
    double first_begin_s, begin_s; /* into the step, by the stream's clock */
    double step_began_s, latest_step_s;
    double op_began_s; /* from which the next handover is timed */

    struct region_executor executor;
    struct trace_reporter reporter;
    struct pending_pass timed; /* the pass under way, if its order's id is set */

    struct ended_step ended[RANK_BACKLOG];
    int ended_count;
    struct energy_total last_total;
};

struct rank_options {
    int rank, ranks;
    const char *gpu_uuid; /* NULL without a GPU */
    const char *workload; /* may be NULL */
    struct link session, daemon;
    struct arrivals *arrivals;   /* may be NULL */
    struct pause_table *pauses;  /* NULL unless pauses hold a budget */
    struct filler_table *filler; /* NULL unless a filler bounds the fall in power */
};

/* `rank` must be zeroed. It takes over the links. */
void rank_open(struct rank *rank, const struct rank_options *options, double now_s);

/*
 * Only the training thread calls these two. The first says how long to wait before asking again,
 * or gives 0 once the mark may be made. The end of a pass need not ask.
 */
double rank_wait_s(struct rank *rank, enum mark_kind kind, struct op op, void *stream,
                   double now_s);
void rank_mark(struct rank *rank, enum mark_kind kind, struct op op, void *stream);

/* Tells any filler, without a mark, whether the training thread is capturing a graph. */
void rank_check_capture(struct rank *rank, void *stream);

/* Gives the size of a microbatch in the step that was marked last, from one thread at a time. */
void rank_announce(struct rank *rank, int microbatch, struct batch_size size);

/* Returns how long it is until the next poll is due. Poll `rank->meter` too. */
double rank_poll(struct rank *rank, double now_s);

/* Tells the main session why this rank can do no more, once, and gives up the lease. */
void rank_give_up(struct rank *rank, const char *reason);

/* Whether all that has been marked has been reported. */
bool rank_is_drained(const struct rank *rank);

void rank_close(struct rank *rank);
