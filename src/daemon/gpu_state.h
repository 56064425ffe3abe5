/*
 * The state of one GPU that threads share. Its worker changes the GPU and its monitor reads it, and
 * each publishes here what it knows. Nobody calls the driver or touches a file with the mutex held,
 * so a GPU that hangs never holds up a reader.
 */
#pragma once

#include <pthread.h>

#include "daemon/billing.h"
#include "daemon/connection.h"
#include "daemon/lease.h"

/* A worker that has published nothing for this long is taken to be stuck in the driver. */
#define STALL_S 4

enum lease_ending {
    ENDED_BY_CLIENT,
    ENDED_BY_SILENCE,
    ENDED_BY_OTHER_USER,
    ENDED_BY_RESET,
    ENDED_BY_JOURNAL,
    ENDED_BY_SHUTDOWN,
    LEASE_ENDINGS
};

enum request_outcome { REQUEST_DONE, REQUEST_REFUSED, REQUEST_SUPERSEDED, REQUEST_OUTCOMES };

struct lease_status {
    bool held;
    struct owner owner;
    pid_t pid;
    double since_s;
    int mhz[CLOCK_KINDS], limit_w; /* as asked for; 0 where it is as found */
    char run[RUN_NAME_SIZE];
    struct job_claims claims;
};

/* What the worker publishes. */
struct worker_status {
    double posted_s;
    char uuid[GPU_TEXT_SIZE]; /* empty until the GPU has been opened */
    int minor;                /* of its device file; known with the UUID, or else -1 */
    struct error unopened;    /* each of these is empty, or says why */
    struct error unrestored;
    bool damaged; /* an entry has been set aside */
    struct lease_status lease;
    long endings[LEASE_ENDINGS], requests[REQUEST_OUTCOMES], journal_failures;
};

/* What the cap publishes. It is zeroed outside a site. */
struct cap_view {
    int least_w, top_w; /* 0 until the GPU has been read, and then these two are known: */
    int ceiling_w, limit_w;
    bool settled;       /* a first limit has been tried for, or cannot be */
    struct error stuck; /* empty, or why the limit cannot be relied on to follow a grant */
};

/* What the monitor publishes: the GPU's sensors, and its energy since the daemon started. */
struct readings {
    struct energy_counter counter; /* which also has the latest sample */
    struct error fault;            /* why that sample has no energy, or empty */
    double fresh_s;                /* when the energy last moved */
    double stale_s;                /* after which the readings must not be used */
    double capped_s;               /* when the power limit last held the GPU back, or NAN */

    /* The power by the counter over about the last second, or 0; and where the next begins. */
    double mean_w, mean_until_s, mean_until_j;
};

static inline void readings_open(struct readings *readings, double period_s, double now_s)
{
    *readings =
        (struct readings){.fresh_s = now_s, .stale_s = now_s + SENSOR_STALE_S, .capped_s = NAN};
    energy_counter_init(&readings->counter, period_s, now_s);
}

struct energy_update readings_add(struct readings *readings, const struct gpu_sample *sample);

static inline bool readings_are_stale(const struct readings *readings, double now_s)
{
    return now_s > readings->stale_s;
}

struct gpu_view {
    int index;
    struct worker_status work;
    struct held_grant held_grant;
    struct cap_view cap;
    char model[GPU_TEXT_SIZE];
    struct readings readings;
    struct gpu_processes processes;
    struct billing billing;
};

struct gpu_state {
    const struct daemon_context *context;
    int wake_event; /* an eventfd, which wakes the worker */
    int safe_w;     /* its part of the node's safe share */

    pthread_mutex_t mutex; /* over all the rest */
    pthread_cond_t changed;
    struct gpu_view view;
    struct client *queue; /* for the worker, oldest first */
    bool closing;
    bool busy;           /* the worker has a client or a cap, and so may have to change the GPU */
    bool granted;        /* the held grant came from the site, and not from the disk */
    bool bills_jobs;     /* a private daemon does so only once root has named a Slurm job */
    bool watches_clocks; /* the lease does, so the monitor reads `clocks` often */
    struct clock_reading clocks;
    bool reading_wanted; /* before the monitor's next is due */
    bool bill_changed;   /* since the monitor stored it */
};

/* The node's safe share is divided evenly among its `gpu_count` GPUs. */
bool gpu_state_open(struct gpu_state *gpu, const struct daemon_context *context, int index,
                    int gpu_count, double now_s, struct error *error);

/* Lowers the held grant to what was stored, unless the site has sent one first. */
void gpu_state_resume(struct gpu_state *gpu, int fallback_w);

/* Replaces the held grant, unless the daemon is stopping. */
void gpu_state_grant(struct gpu_state *gpu, struct held_grant held_grant);

/* Stores an error in `kept`, or clears it with NULL. An error is logged only when it begins. */
void gpu_state_set_error(const struct gpu_state *gpu, struct error *kept,
                         const struct error *trouble);

void gpu_state_wake(const struct gpu_state *gpu);

/* Ends its grant, and tells its threads to finish. Free it only once they have. */
void gpu_state_close(struct gpu_state *gpu);
void gpu_state_free(struct gpu_state *gpu);

void gpu_state_copy_view(struct gpu_state *gpu, struct gpu_view *view);

/* The listener calls these, to queue a client and to refuse those that a stalled worker leaves. */
void gpu_state_enqueue(struct gpu_state *gpu, struct client *client);
void gpu_state_refuse_if_stalled(struct gpu_state *gpu, double now_s);

enum refresh_result { READING_AWAITED, READING_FRESH, READING_FAILED };

/* Has the monitor read the GPU, unless it has since `asked_s`, and waits a moment for that. */
enum refresh_result gpu_state_refresh(struct gpu_state *gpu, double asked_s);

/* Fails if a lease that has ended may have left the GPU changed. */
bool check_restored(const struct daemon_context *context, const struct worker_status *work,
                    struct error *error);

/* Whether a GPU in a site has yet to be capped, or to be found unreachable. */
bool view_awaits_cap(const struct gpu_view *view, double now_s);

/* A limit as the GPU would have it: within its range, where that is known. */
static inline int view_clamp_w(const struct gpu_view *view, int limit_w)
{
    return max_int(at_most(limit_w, view->cap.top_w), view->cap.least_w);
}

/* Fails with whatever is wrong with a GPU. */
bool view_check(const struct daemon_context *context, const struct gpu_view *view, double now_s,
                struct error *error);

/* The job that a lease belongs to. Without control groups, only the prolog gives its Slurm id. */
struct owner view_lease_owner(const struct gpu_view *view);

/*
 * Adds a GPU to a report. Fails while the GPU's ceiling is still to be found. `reported_s` is when
 * the report before this one was sent.
 */
bool node_report_add(struct node_report *report, const char *node, const struct gpu_view *view,
                     double reported_s);
