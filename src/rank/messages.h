/*
 * The messages between a job's processes and their sessions.
 *
 *   rank to main session:  hello, then a step for each step; trouble at any time
 *   main session to rank:  an order for each step; stop
 *   either way:            those for kernels and for power caps, below
 *   process to session:    note, label, batch
 *   session to process:    rate, with the job's figures; a shape for each batch
 *
 * A session that saves no energy sends no orders.
 *
 * A rank whose own session is not the main one tells it that it has moved. Its messages, and the
 * main session's to it, then travel through rank 0 in envelopes. If rank 0 has no session, rank 1
 * asks its own to be the main one.
 */
#pragma once

#include "base/live_figures.h"
#include "base/work_count.h"
#include "daemon/client/requests.h"
#include "gpu/launch_log.h"
#include "gpu/sensors.h"
#include "policy/energy/balance_terms.h"
#include "policy/kernels/region_schedule.h"
#include "policy/levers.h"

enum { SESSION_MESSAGE_LIMIT = 1 << 24 };

struct hello {
    int rank, ranks;
    uint64_t workload; /* a hash of what the job says of its model and shapes */
    struct gpu_facts gpu;
    bool integrated; /* there is no energy counter */
};

json_t *message_hello(const struct hello *hello);
bool read_hello(const json_t *message, struct hello *hello);

/*
 * In a report, `time_s` is what the operation took. In an order it is how far into the operation
 * to ask for the next one's clock.
 */
struct op_entry {
    struct op op;
    double time_s;
    double start_s;      /* only in reports: into the step; see struct step */
    struct op_load load; /* an order has only `found_s`, which is for the reference size */

    /* Only in orders. */
    int core_mhz;        /* 0 leaves the GPU unlocked */
    int region_schedule; /* the id of one to follow in place of that clock, or 0 */
    bool timed;          /* its kernels' times are wanted */
    enum op_wait wait;
};

/* A rank's operations in a step. */
struct op_list {
    int count, capacity;
    struct op_entry *items;
};

bool op_list_add(struct op_list *list, struct op_entry entry);
void op_list_free(struct op_list *list);

/* What one rank measured of one step. */
struct step_report {
    long step;
    int order;
    double time_s;
    double ended_s;      /* by clock_now_s */
    double span_s;       /* from the first operation's start to the last one's end */
    double paused_s;     /* of its time, in which the GPU idled because its host was paused */
    double energy_j;     /* this and the next two may be NAN */
    double core_mhz;     /* the mean, observed during operations */
    double switch_s;     /* the mean time of a clock call */
    double lag_s;        /* see struct step */
    double early_tokens; /* of its sizes, that had been given when its first pass ended */
    int locked_mhz; /* the highest lock that can have been in force; 0 if it may have had none */
    unsigned reasons;
    struct region_stats region_stats;
    struct op_list ops; /* empty if any mark was lost */
};

json_t *message_step(const struct step_report *report);
bool read_step(const json_t *message, struct step_report *report);

/* The clocks for a rank from one step on. */
struct order {
    long step;
    int id;
    struct op_list ops; /* empty for the baseline */
    double lasts_s;     /* how long a step may keep its clock; 0 unlocks between steps */
    double switch_s;    /* that the handovers allow for */
    int memory_mhz;     /* for the whole step; 0 leaves it unlocked */
    int limit_w; /* the GPU's power cap, if the clocks are too slow for a higher one; else 0 */
    enum tracing tracing;
    struct balance_terms balance;
};

json_t *message_order(const struct order *order);
bool read_order(const json_t *message, struct order *order);

/* Another message, from one rank or for several. It borrows what it points to. */
struct envelope {
    json_t *ranks; /* an array of their numbers */
    json_t *message;
    bool same_ops; /* the message is an order without its operations, which are the last ones */
};

json_t *message_envelope(const struct envelope *envelope);
bool read_envelope(const json_t *message, struct envelope *envelope);

/* What a process has marked, now that its stream has got there. */
struct note {
    const char *gpu;        /* its UUID as CUDA gives it, or "" */
    const char *phase;      /* "" for none */
    struct work_count work; /* since its last note */
    double input_s;         /* for which its stream has waited for input since then */
    bool spread;            /* its launcher says that the job has ranks on other nodes */
};

json_t *message_note(const struct note *note);
bool read_note(const json_t *message, struct note *note);

json_t *message_label(const char *key, const char *value);
bool read_label(const json_t *message, const char **key, const char **value);

json_t *message_rate(const struct live_figures *figures);
struct live_figures read_rate(const json_t *message);

json_t *message_batch(const struct batch_call *call);
bool read_batch(const json_t *message, struct batch_call *call);

json_t *message_shape(const struct batch_answer *answer);
bool read_shape(const json_t *message, struct batch_answer *answer);

/*
 * The messages of `run --kernels`. They share one type, and have one of these keys:
 *
 *   rank to main session:  timing; untraced, with the reason
 *   main session to rank:  region schedule, before the first order that names it
 */
json_t *message_timing(const struct timing *timing);

/* The launches' names are the message's. */
bool read_timing(const json_t *message, struct arena *arena, struct timing *timing);

json_t *message_untraced(const char *reason);
const char *read_untraced(const json_t *message);

json_t *message_region_schedule(const struct region_schedule *schedule);
bool read_region_schedule(const json_t *message, struct region_schedule *schedule);

/*
 * What ranks and the main session send once any of the job's GPUs has a power cap, from a site or a
 * budget. A rank sends its cap status whenever that changes. The main session sends a site order
 * whenever that changes, and repeatedly while it names a pause.
 */
#define PAUSE_LIFE_S 5 /* from the last site order that named it */

struct cap_status {
    bool leased;
    struct power_cap power_cap;
    long next_step; /* that its host will launch; kept fresh only while a pause is asked for */
    bool waiting;   /* before that step, with nothing left in its stream */
    int queued;     /* the most steps that its host has launched beyond the one that its GPU ran */
};

json_t *message_cap_status(const struct cap_status *status);
bool read_cap_status(const json_t *message, struct cap_status *status);

struct site_order {
    char run[RUN_NAME_SIZE];
    struct job_claims claims;
    long pause_step; /* before which hosts are to wait; 0 for none */
};

json_t *message_site_order(const struct site_order *order);
bool read_site_order(const json_t *message, struct site_order *order);
